"""The server's guards, limits, queues and signals. Its models are scripted, so a test decides when one ends."""

import asyncio
import json
import signal
import socket
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from urllib.parse import quote, urlsplit

import pytest
from helpers import python
from test_server_support import running_server

from zoo.errors import ZooError
from zoo.server import limits
from zoo.server.batcher import Batcher, Job
from zoo.server.replies import Refused

KEY, SECRET = "a+key/of=twenty-characters", "my private words"
RUN, OTHER = "/models/toxicity-en/run", "/models/reorder-en/run"
SCRIPTED = """
import pathlib, time
from zoo.server import limits, offers

class Scripted:
    def check_text(self, model, text): ...

    def run(self, model, texts):
        for text in texts:
            if text.startswith("crash"):
                raise RuntimeError(text)
            if text.startswith("hold "):
                gate = pathlib.Path(text.removeprefix("hold "))
                gate.touch()
                while gate.exists():
                    time.sleep(0.01)
            yield {"length": len(text)}

def load(offer):
    offer.model, offer.family = object(), Scripted()

offers.Offer.load = load
"""


@pytest.fixture(scope="module")
def server():
    with running_server(prelude=SCRIPTED) as running:
        yield running


@pytest.fixture(scope="module")
def keyed():
    with running_server(prelude=SCRIPTED + "limits.ARRIVAL_SECONDS = 1", env={"ZOO_SERVE_KEY": KEY}) as running:
        yield running


def wait_for(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)


def raw_connection(server):
    return socket.create_connection(("127.0.0.1", urlsplit(server.url).port), timeout=60)


@pytest.mark.parametrize("host", ["localhost", "LOCALHOST:1234", "127.0.0.1:80", "[::1]:8000"])
def test_loopback_names_are_served(server, host):
    assert server.get("/health", {"Host": host}).json == {"status": "ok"}


@pytest.mark.parametrize("host", ["example.org", "localhost.example.org", "127.0.0.1.example.org:80", "[", ""])
def test_any_other_host_is_refused(server, host):
    assert {server.get(path, {"Host": host}).status for path in ("/", "/models", "/$discovery/rest")} == {403}


@pytest.mark.parametrize("origin", ["https://example.org", "null", "http://127.0.0.1:1"])
def test_no_other_origin_is_allowed(server, origin):
    for method in ("POST", "OPTIONS"):
        reply = server.request(method, RUN, {"inputs": "a"}, {"Origin": origin})
        assert reply.status == 403 and "access-control-allow-origin" not in reply.headers
    assert server.post(RUN, {"inputs": "a"}, {"Origin": server.url}).status == 200


def test_the_page_has_a_strict_policy_and_only_its_own_files(server):
    page = server.get("/")
    policy = page.headers["content-security-policy"]
    assert page.headers["content-type"].startswith("text/html")
    assert "default-src 'none'" in policy and "script-src 'self';" in policy and "unsafe" not in policy
    assert server.get("/page/main.js").headers["content-type"].startswith("text/javascript")
    assert {server.get(f"/page/{name}").status for name in ("../app.py", "..%2Fapp.py", "..", "%00")} == {404}


def test_a_key_guards_all_but_the_page_and_the_health_check(keyed):
    assert keyed.get("/").status == keyed.get("/page/main.js").status == keyed.get("/health").status == 200
    for path in ("/models", "/models/toxicity-en", "/models/toxicity-en/curve.png", "/openapi.json"):
        assert keyed.get(path).status == 401
    for wrong in (KEY[:-1], KEY + "x", "", "é"):
        assert keyed.post(RUN, {"inputs": "a"}, {"Authorization": f"Bearer {wrong}"}).status == 401
        assert keyed.post(f"{RUN}?key={quote(wrong)}", {"inputs": "a"}).status == 401
    assert keyed.post("/v1alpha1/comments:analyze", {}).json["error"]["status"] == "UNAUTHENTICATED"
    for headers in ({"Authorization": f"bearer {KEY}", "Host": "zoo.example.org"}, {"X-Goog-Api-Key": KEY}):
        assert keyed.post(RUN, {"inputs": "a"}, headers).status == 200
    for typed in (KEY, quote(KEY, safe="")):
        assert keyed.post(f"{RUN}?key={typed}", {"inputs": "a"}).status == 200


def test_neither_texts_nor_keys_are_logged(keyed):
    path = f"{RUN}?key={KEY}"
    bodies = [{"inputs": f"crash {SECRET}"}, {"inputs": [SECRET, 1]}, {"inputs": {"a": SECRET}}, f'{{"a": "{SECRET}']
    bodies.append({"inputs": "a", "parameters": {"explain": SECRET}})
    replies = [keyed.post(path, body) for body in bodies]
    assert [reply.status for reply in replies] == [500, 400, 400, 400, 400]
    assert keyed.post(path, {"inputs": SECRET}).status == 200
    assert not any(SECRET.encode() in reply.body for reply in replies)
    log = keyed.log.read_text()
    assert "RuntimeError" in log and SECRET not in log and "key=" not in log


@pytest.mark.parametrize(
    "body",
    [
        b"",
        b"inputs=hello",
        b'["a"]',
        b"{}",
        b'{"inputs": null}',
        b'{"inputs": []}',
        b'{"inputs": [["a"]]}',
        b'{"inputs": "caf\xe9"}',
        b'{"inputs": NaN}',
        b'{"inputs": "a", "parameters": []}',
        b'{"inputs": "a", "\\udc00": 1}',
        b'{"inputs": "a", "parameters": {"temperature": NaN}}',
        b'{"inputs": "a", "parameters": {"temperature": -Infinity}}',
        b'{"inputs": "a", "parameters": {"temperature": 1e999}}',
        b'{"inputs": "a", "parameters": {"temperature": 1%s}}' % (b"0" * 400),
        b'{"inputs": "a", "parameters": {"seed": 1%s}}' % (b"0" * 5000),
        b'{"inputs": "a", "parameters": {"seed": true}}',
        b'{"inputs": "a", "parameters": {"model": "other"}}',
        b'{"inputs": %s}' % (b"[" * 100_000 + b"]" * 100_000),
        json.dumps({"inputs": "a", "parameters": dict.fromkeys(range(50_000), 1)}).encode(),
    ],
    ids=lambda body: body[:60].decode("ascii", "ignore"),
)
def test_a_bad_body_is_a_400(server, body):
    for path in ("/models/awd-lstm-en", "/models/awd-lstm-en/run", "/v1alpha1/comments:analyze"):
        reply = server.post(path, body)
        assert reply.status == 400 and reply.json["error"]


def test_json_is_read_as_editors_save_it(server):
    for encoding in ("utf-8-sig", "utf-16"):
        assert server.post(RUN, '{"inputs": "né"}\r\n'.encode(encoding)).json == {"text": "né", "length": 2}


@pytest.mark.parametrize(
    ("path", "body"),
    [
        (RUN, {"inputs": ["a"] * (limits.TEXTS + 1)}),
        (RUN, {"inputs": "a" * (limits.CHARACTERS + 1)}),
        (RUN, {"inputs": ["a" * limits.CHARACTERS] * 11}),
        (OTHER, {"inputs": "a", "parameters": {"top_k": limits.COUNT + 1}}),
        ("/models/awd-lstm-en/run", {"inputs": "a", "parameters": {"context": "a" * (limits.CHARACTERS + 1)}}),
        ("/models/awd-lstm-en/run", {"inputs": "a", "parameters": {"max_tokens": limits.TOKENS + 1}}),
        ("/models/awd-lstm-en", {"inputs": "a", "parameters": {"max_tokens": limits.TOKENS + 1}}),
        ("/models/awd-lstm-en", {"inputs": ["a"] * 33, "parameters": {"max_new_tokens": limits.TOKENS}}),
    ],
)
def test_a_request_over_a_limit_is_a_413(server, path, body):
    reply = server.post(path, body)
    assert reply.status == 413 and "limit" in reply.json["error"]


def test_a_body_is_limited_however_it_is_sent(server):
    assert server.post(RUN, iter([b'{"inputs":', b' "abc"}'])).json["length"] == 3
    assert server.post(RUN, iter([b" " * 2**16] * 17)).status == 413
    assert server.post(RUN, None, {"Content-Length": str(10**12)}).status == 413
    assert len(server.post(RUN, {"inputs": ["a"] * limits.TEXTS}).json) == limits.TEXTS


def test_endless_headers_are_cut_off(server):
    with raw_connection(server) as connection:
        connection.sendall(b"GET /health HTTP/1.1\r\nHost: localhost\r\nX-Long: " + b"a" * limits.HEADER_BYTES)
        assert connection.recv(100).startswith(b"HTTP/1.1 400")


def test_a_request_that_never_ends_is_cut_off(keyed):
    head = f"POST {RUN}?key={KEY} HTTP/1.1\r\nHost: localhost\r\nContent-Length: 50\r\n".encode()
    with raw_connection(keyed) as headless, raw_connection(keyed) as bodiless:
        headless.sendall(head)
        bodiless.sendall(head + b"\r\n{")
        assert headless.recv(100) == b"" and bodiless.recv(100).startswith(b"HTTP/1.1 408")


def test_a_slow_model_blocks_no_other_and_sigterm_finishes_its_requests(tmp_path):
    gate = tmp_path / "gate"
    with running_server(prelude=SCRIPTED) as server, ThreadPoolExecutor() as pool:
        slow = pool.submit(server.post, RUN, {"inputs": f"hold {gate}"})
        wait_for(gate.exists)
        queued = server.connect()
        queued.request("POST", RUN, '{"inputs": "next"}')
        assert server.post(OTHER, {"inputs": "quick"}).status == server.get("/health").status == 200
        server.process.send_signal(signal.SIGTERM)

        def refuses():
            with suppress(ConnectionError), raw_connection(server):
                return False
            return True

        wait_for(refuses)
        assert not slow.done()
        gate.unlink()
        assert slow.result().status == queued.getresponse().status == 200
        queued.close()
        assert server.process.wait(60) == 0


@pytest.fixture
def start(cli, monkeypatch):
    """The error of a server that does not start."""

    def fails(*arguments, key=""):
        monkeypatch.setenv("ZOO_SERVE_KEY", key)
        outcome = cli("serve", *arguments)
        assert (outcome.status, outcome.out) == (1, "")
        return outcome.err

    return fails


def test_a_server_that_cannot_start_says_why(start, server, package):
    assert "needs a key" in start("--host", "0.0.0.0")
    assert "at least 16" in start(key="short")
    assert "is in use" in start("--port", urlsplit(server.url).port)
    assert "holds no models" in start("--port", 0)
    assert "does not exist" in start(package / "absent", "--port", 0)


def test_two_models_cannot_share_a_name(start, tiny, vectors):
    assert "a second model called" in start(tiny("word-vectors"), vectors, "--port", 0)


def test_the_server_imports_nothing_heavy():
    heavy = {"torch", "sklearn", "scipy", "gensim", "pyarrow", "matplotlib", "huggingface_hub", "yaml", "py3langid"}
    assert not heavy & set(python("import sys, zoo.server.process; print(*sys.modules)").split())


async def present():
    return False


def outcomes(work, requests):
    async def together():
        batcher = Batcher(object)
        waiting = [batcher.submit(Job(work, options), texts, present) for texts, options in requests]
        return await asyncio.gather(*waiting, return_exceptions=True)

    return asyncio.run(together())


def test_waiting_requests_with_the_same_options_share_a_batch():
    batches = []

    def repeat(model, texts, times):
        batches.append(texts)
        return [text * times for text in texts]

    requests = [(["a"], {"times": 1}), (["b"], {"times": 2}), (["c", "d"], {"times": 1})]
    assert outcomes(repeat, requests) == [["a"], ["bb"], ["c", "d"]]
    assert batches == [["a", "c", "d"], ["b"]]


def test_one_bad_request_does_not_fail_its_batch():
    def upper(model, texts):
        if "bad" in texts:
            raise ZooError("Not that one.")
        return map(str.upper, texts)

    found = outcomes(upper, [([text], {}) for text in ("a", "b", "bad", "c", "d")])
    assert isinstance(found.pop(2), ZooError) and found == [["A"], ["B"], ["C"], ["D"]]


def test_a_full_queue_is_a_429_and_an_abandoned_request_is_dropped(monkeypatch):
    monkeypatch.setattr("zoo.server.batcher.PATIENCE_SECONDS", -1)
    release, seen = threading.Event(), []

    def work(model, texts):
        seen.extend(texts)
        release.wait(60)
        return texts

    async def gone():
        return True

    async def scenario():
        batcher, job = Batcher(object, capacity=2), Job(work)
        running = batcher.submit(job, ["running"], present)
        while not seen:
            await asyncio.sleep(0.001)
        waiting = [batcher.submit(job, ["abandoned"], gone), batcher.submit(job, ["waiting"], present)]
        with pytest.raises(Refused) as refused:
            batcher.submit(job, ["one too many"], present)
        release.set()
        await asyncio.gather(running, *waiting, return_exceptions=True)
        await batcher.submit(job, ["later"], present)
        return refused.value.reply(RUN)

    reply = asyncio.run(scenario())
    assert (reply.status_code, reply.headers["retry-after"]) == (429, "1")
    assert seen == ["running", "waiting", "later"]
