"""Hugging Face's inference format, as `huggingface_hub.InferenceClient` speaks it, and the route for `zoo run`'s."""

from collections.abc import Awaitable, Callable, Iterator
from typing import Annotated, Any, Literal, NamedTuple

from fastapi import APIRouter, Request, Response
from pydantic import Field

import zoo
from zoo.errors import ZooError
from zoo.families.classifier.model import Classifier
from zoo.server import generation, running
from zoo.server.bodies import documented_body, read_object
from zoo.server.offers import Offer, find
from zoo.server.replies import json_reply
from zoo.server.running import RunRequest
from zoo.settings import Settings, parse

routes = APIRouter(tags=["inference"])


class ClassificationParameters(Settings):
    top_k: Annotated[int | None, Field(ge=1, description="How many labels to give; by default, all.")] = None
    function_to_apply: Annotated[
        Literal["softmax", "sigmoid"] | None, Field(description="It must be the one that the model was trained with.")
    ] = None


class ExtractionParameters(Settings):
    normalize: Annotated[bool, Field(description="Scale each vector to unit length.")] = False
    truncate: Annotated[bool, Field(description="No effect: a long text is read whole.")] = False
    truncation_direction: Literal["left", "right", "Left", "Right"] = "right"
    encoding_format: Literal["float"] = "float"


class InferenceRequest(RunRequest):
    """Hugging Face's request. Its client sends the parameters of feature extraction beside `inputs`."""

    stream: Annotated[bool | None, Field(description="Send each generated token as a server-sent event.")] = None
    options: Annotated[dict[str, Any] | None, Field(description="Accepted and ignored.")] = None


def _label_scores(model: Classifier, texts: list[str], function: str | None) -> Iterator[list[dict[str, Any]]]:
    own = "sigmoid" if model.multi_label else "softmax"
    if function not in (None, own):
        raise ZooError(f"This model's scores come from a {own}. Leave 'function_to_apply' out.")
    for text, (prediction, readable) in zip(texts, model.verdicts(texts), strict=True):
        ranked = sorted(prediction.scores.items(), key=lambda item: -item[1]) if readable and text.strip() else []
        yield [{"label": label, "score": score} for label, score in ranked]


async def _classify(request: Request, offer: Offer, body: RunRequest, given: ClassificationParameters) -> Response:
    found = await offer.ask(request, _label_scores, body.texts, function=given.function_to_apply)
    return json_reply([scores[: given.top_k] for scores in found])


def _vectors(model: Any, texts: list[str], task: str, normalize: bool) -> Iterator[list[float]]:
    for vector in zoo.sentence_vectors(model, texts) if task == "word-vectors" else model.embed(texts):
        length = float(vector @ vector) ** 0.5
        yield (vector / length if normalize and length else vector).tolist()


async def _extract(request: Request, offer: Offer, body: RunRequest, given: ExtractionParameters) -> Response:
    vectors = await offer.ask(request, _vectors, body.texts, task=offer.info.task, normalize=given.normalize)
    return json_reply(body.shaped(vectors))


class Pipeline(NamedTuple):
    parameters: type[Settings]
    answer: Callable[[Request, Offer, Any, Any], Awaitable[Response]]


async def _generate(
    request: Request, offer: Offer, body: InferenceRequest, given: generation.GenerationParameters
) -> Response:
    return await (generation.stream if body.stream else generation.whole)(request, offer, body.texts, given)


PIPELINES = {
    "text-classification": Pipeline(ClassificationParameters, _classify),
    "feature-extraction": Pipeline(ExtractionParameters, _extract),
    "text-generation": Pipeline(generation.GenerationParameters, _generate),
}


async def _answer(request: Request, offer: Offer, task: str) -> Response:
    values = await read_object(request)
    beside = {name: values.pop(name) for name in ExtractionParameters.model_fields if name in values}
    body = parse(InferenceRequest, values, "The request")
    if beside:
        body = body.model_copy(update={"parameters": beside | body.given})
    pipeline, given = PIPELINES.get(task), body.given
    if task == "text-generation" and "max_tokens" in given:
        given = {"max_new_tokens": given.pop("max_tokens")} | given
    own = {option.name for option in offer.manifest.model_type.run_options}
    given = {name: value for name, value in given.items() if name not in own or value is not False}
    # Hugging Face's replies have no place for what an option of zoo's own adds, such as an explanation.
    if pipeline and (own & given.keys()) - pipeline.parameters.model_fields.keys():
        pipeline = None
    if body.stream and not (pipeline and task == "text-generation"):
        raise ZooError("Only generated text can be streamed. Leave 'stream' out.")
    if pipeline is None:
        return json_reply(await running.run(request, offer, body))
    parameters = parse(pipeline.parameters, given, f"The parameters for {offer.name}")
    return await pipeline.answer(request, offer, body, parameters)


@routes.post("/models/{name}", openapi_extra=documented_body(InferenceRequest))
async def infer(request: Request, name: str) -> Response:
    """Classify, generate or embed, in Hugging Face's format. A model of any other task answers as /run does."""
    offer = find(request, name)
    return await _answer(request, offer, offer.hub_task)


@routes.post("/models/{name}/run", openapi_extra=documented_body(RunRequest))
async def run(request: Request, name: str) -> Response:
    """What `zoo run --json` gives: an object for a string, or a list of them for a list."""
    offer = find(request, name)
    return json_reply(await running.run(request, offer, parse(RunRequest, await read_object(request), "The request")))


@routes.post("/models/{name}/pipeline/{task}", openapi_extra=documented_body(InferenceRequest))
async def infer_task(request: Request, name: str, task: str) -> Response:
    """The same as POST /models/{name}, for a named task. A language model also does feature-extraction."""
    offer = find(request, name)
    tasks = [offer.hub_task, "feature-extraction"] if offer.hub_task == "text-generation" else [offer.hub_task]
    if task not in tasks:
        raise ZooError(f"{offer.name} does only {' and '.join(tasks)}.")
    return await _answer(request, offer, task)
