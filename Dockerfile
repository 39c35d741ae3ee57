# Serves one ONNX export, without torch. docs/deploying.md has the commands.
FROM python:3.13-slim AS wheel
WORKDIR /source
RUN pip install --no-cache-dir "hatchling>=1.27,<2"
COPY pyproject.toml README.md LICENSE ./
COPY tools/wheel_without_weights.py tools/
COPY recipes recipes
COPY zoo zoo
RUN python tools/wheel_without_weights.py --for-exports

# For another folder: docker build --build-context export=FOLDER
FROM scratch AS export
COPY toxicity-onnx /

FROM python:3.13-slim
RUN --mount=from=export,source=requirements.txt,target=/tmp/requirements.txt \
    pip install --no-cache-dir --requirement /tmp/requirements.txt
RUN --mount=from=wheel,source=/source/dist/without-weights,target=/tmp/wheel \
    pip install --no-cache-dir --no-deps /tmp/wheel/*.whl
RUN useradd --uid 10001 zoo
COPY --from=export --chmod=0555 / /model
USER 10001
EXPOSE 8000
HEALTHCHECK CMD ["python", "-c", "import http.client as c, sys; h = c.HTTPConnection('127.0.0.1', 8000); h.request('GET', '/health'); sys.exit(h.getresponse().status != 200)"]
# On this address the server starts only with a key in ZOO_SERVE_KEY. Give it to `docker run`, never to the image.
CMD ["zoo", "serve", "/model", "--host", "0.0.0.0", "--port", "8000"]
