"""`zoo serve` as its users meet it: a real process, Hugging Face's own client, and the catalogue's models."""

import json
import re
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from huggingface_hub import InferenceClient
from huggingface_hub.errors import BadRequestError, ValidationError
from loopback_hub import Hub
from test_server_support import running_server

import zoo
from zoo.registry import REGISTRY

RUDE, KIND = "Shut up, you stupid idiot.", "Thank you for the careful review."
PROMPT = "The town lies on"


@pytest.fixture(scope="module")
def empty_hub():
    hub = Hub()
    yield hub
    hub.close()


@pytest.fixture(scope="module")
def server(tmp_path_factory, empty_hub):
    """The whole catalogue, online, with nothing in the Hub's cache."""
    environment = {"HF_HUB_CACHE": str(tmp_path_factory.mktemp("cache")), "HF_ENDPOINT": empty_hub.url}
    with running_server("--device", "cpu", env=environment | {"HF_HUB_OFFLINE": "0"}) as running:
        yield running


@pytest.fixture
def client(server, hub):
    return lambda name: InferenceClient(model=f"{server.url}/models/{name}", token="unused")


@pytest.fixture(scope="module")
def language_model():
    return zoo.load("awd-lstm-en", "cpu")


def test_the_list_has_the_catalogue_and_loads_nothing(server):
    models = {model["name"]: model for model in server.get("/models").json["models"]}
    assert list(models) == [model.name for model in zoo.list_models()]
    assert not models["awd-lstm-ta"]["loaded"]
    assert all(model["summary"] for model in models.values())
    assert models["toxicity-en"]["metrics"] == zoo.info("toxicity-en").metrics
    assert [(each["name"], each["type"]) for each in models["toxicity-en"]["options"]] == [("explain", "boolean")]


def test_a_card_comes_with_its_curve(server):
    model = server.get("/models/awd-lstm-ta").json
    assert "# awd-lstm-ta" in model["card"] and "<table>" in model["card_html"]
    curve = server.get(f"/{model['curve']}")
    assert curve.body.startswith(b"\x89PNG") and curve.headers["content-type"] == "image/png"
    assert server.get("/models/coref-rules").json["curve"] is None
    assert server.get("/models/coref-rules/curve.png").status == 404


def test_openapi_is_whole_and_no_page_uses_a_cdn(server):
    reply = server.get("/openapi.json")
    schemas = reply.json["components"]["schemas"]
    assert set(re.findall(r'"#/components/schemas/([^"]+)"', reply.body.decode())) <= schemas.keys()
    assert {"/models/{name}", "/models/{name}/run", "/v1alpha1/comments:analyze"} <= reply.json["paths"].keys()
    documented = {name for schema in schemas.values() for name in schema["properties"]}
    assert {option.name for row in REGISTRY for option in row.run_options} <= documented
    assert server.get("/docs").status == server.get("/redoc").status == 404


def test_text_classification(client):
    expected = zoo.load("toxicity-en", "cpu").predict(RUDE).scores
    found = client("toxicity-en").text_classification(RUDE)
    assert [each.label for each in found] == ["toxic", "clean"]
    assert {each.label: each.score for each in found} == pytest.approx(expected, abs=1e-6)
    assert [each.label for each in client("toxicity-en").text_classification(KIND, top_k=1)] == ["clean"]
    with pytest.raises(BadRequestError, match="come from a softmax"):
        client("toxicity-en").text_classification(KIND, function_to_apply="sigmoid")


def test_an_option_that_is_off_does_not_change_the_format(server):
    plain = server.post("/models/toxicity-en", {"inputs": KIND}).json
    assert server.post("/models/toxicity-en", {"inputs": KIND, "parameters": {"explain": False}}).json == plain


@pytest.mark.parametrize("text", ["", "Сегодня на улице прекрасная погода"])
def test_a_text_with_no_verdict_has_no_labels(client, text):
    assert client("toxicity-en").text_classification(text) == []


def test_text_generation(client, language_model):
    generate = client("awd-lstm-en").text_generation
    expected = language_model.generate(PROMPT, 8, seed=3, temperature=0.9)
    assert generate(PROMPT, max_new_tokens=8, seed=3, temperature=0.9) == expected
    greedy = language_model.generate(PROMPT, 8, temperature=0)
    assert generate(PROMPT, max_new_tokens=8, do_sample=False, return_full_text=True) == PROMPT + greedy


def test_details_and_streams_have_the_same_tokens(client, language_model):
    generate, settings = client("awd-lstm-en").text_generation, {"max_new_tokens": 4, "seed": 1}
    whole = generate(PROMPT, details=True, **settings)
    assert whole.generated_text == language_model.generate(PROMPT, 4, seed=1)
    assert (whole.details.finish_reason, whole.details.generated_tokens, whole.details.seed) == ("length", 4, 1)
    assert all(token.logprob < 0 for token in whole.details.tokens)
    pieces = list(generate(PROMPT, stream=True, **settings))
    assert pieces == [token.text for token in whole.details.tokens] and "".join(pieces) == whole.generated_text
    *early, last = generate(PROMPT, stream=True, details=True, **settings)
    assert [event.generated_text for event in early] == [None] * 3
    assert (last.generated_text, last.details.finish_reason) == (whole.generated_text, "length")


def test_generation_ends_at_a_stop_sequence_or_with_the_paragraph(client):
    generate = client("awd-lstm-en").text_generation
    whole = generate(PROMPT, max_new_tokens=500, seed=1, details=True)
    assert whole.details.finish_reason == "eos_token"
    stop = whole.generated_text[6:12]
    stopped = generate(PROMPT, seed=1, stop=["never written", stop], details=True)
    assert (stopped.generated_text, stopped.details.finish_reason) == (whole.generated_text[:12], "stop_sequence")


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize(
    ("settings", "message"),
    [({"max_new_tokens": 513}, "limit is 512"), ({"top_p": 7}, "'top_p' must be"), ({"typical_p": 0.5}, "unknown key")],
)
def test_generation_refuses_with_the_clients_own_error(client, settings, message, stream):
    with pytest.raises(ValidationError, match=message):
        client("awd-lstm-en").text_generation(PROMPT, stream=stream, **settings)


def test_feature_extraction(client, language_model):
    found = client("awd-lstm-en/pipeline/feature-extraction").feature_extraction([KIND, PROMPT], truncate=True)
    np.testing.assert_allclose(found, language_model.embed([KIND, PROMPT]), atol=1e-5)
    pytest.importorskip("gensim")
    expected = zoo.sentence_vectors(zoo.load("malay2vec"), "guru sekolah")
    np.testing.assert_allclose(client("malay2vec").feature_extraction("guru sekolah"), expected, atol=1e-6)
    assert np.linalg.norm(client("malay2vec").feature_extraction("guru sekolah", normalize=True)) == pytest.approx(1)


@pytest.mark.parametrize(
    ("name", "texts", "options"),
    [
        ("toxicity-en", [RUDE, KIND, ""], {"explain": True}),
        ("awd-lstm-en", ["The capital ci"], {"complete": True, "top_k": 3}),
        ("awd-lstm-en", ["the river.", "river the."], {"rank": True, "context": PROMPT}),
        ("reorder-en", ["barks dog The loudly."], {"top_k": 2}),
        ("coref-rules", ["Amina waved, and Amina left."], {}),
    ],
)
def test_other_tasks_and_options_answer_as_zoo_run_does(server, cli, name, texts, options):
    flags = [f"--{key.replace('_', '-')}" + ("" if value is True else f"={value}") for key, value in options.items()]
    expected = list(map(json.loads, cli("run", name, *texts, *flags, "--json", "--device", "cpu").out.splitlines()))
    for path in (f"/models/{name}", f"/models/{name}/run"):
        assert server.post(path, {"inputs": texts, "parameters": options}).json == expected
    if len(texts) == 1:
        assert server.post(f"/models/{name}/run", {"inputs": texts[0], "parameters": options}).json == expected[0]


def test_concurrent_requests_get_the_answers_that_they_get_alone(server):
    texts = [f"{KIND * (index % 5)} Number {index}. {RUDE * (index % 2)}" for index in range(40)]

    def toxicity(text):
        (scores,) = server.post("/models/toxicity-en", {"inputs": text}).json
        return next(each["score"] for each in scores if each["label"] == "toxic")

    with ThreadPoolExecutor(20) as pool:
        assert list(pool.map(toxicity, texts)) == pytest.approx(list(map(toxicity, texts)), abs=1e-5)


def test_a_text_that_a_model_refuses_is_named_and_not_quoted(server):
    reply = server.post("/models/reorder-en", {"inputs": ["so short", "confidential " * 70]})
    assert reply.status == 400
    assert reply.json["error"].startswith("inputs[1]: The text has more than 64 words")


def test_half_a_character_is_replaced(server):
    reply = server.post("/models/toxicity-en/run", b'{"inputs": "you idiot \\ud83d"}')
    assert (reply.json["text"], reply.json["prediction"]) == ("you idiot \ufffd", "toxic")


def test_a_request_starts_no_download(server, empty_hub):
    reply = server.post("/models/encoder-multilingual", {"inputs": KIND})
    assert reply.status == 503 and "zoo download encoder-multilingual" in reply.json["error"]
    assert server.get("/models/encoder-multilingual").json["unavailable"] == reply.json["error"]
    for name in ("someone%2Fmodel", "someone/model", "toxicity-en@1.0.0", "zoo%2Fpretrained%2Ftoxicity-en", "%2e%2e"):
        assert server.post(f"/models/{name}", {"inputs": KIND}).status == 404
    assert not empty_hub.requests


def test_named_models_load_at_the_start_and_no_other_is_offered(tiny, hub):
    folder = tiny("word-vectors")
    with running_server(folder, folder) as server:
        listed = server.get("/models")
        (model,) = listed.json["models"]
        assert (model["loaded"], model["source"]) == (True, "given") and str(folder) not in listed.body.decode()
        client = InferenceClient(model=f"{server.url}/models/{model['name']}", token="unused")
        word = zoo.load(folder).index_to_key[3]
        np.testing.assert_allclose(client.feature_extraction(word), zoo.load(folder)[word], atol=1e-6)
        reply = server.post("/models/toxicity-en", {"inputs": KIND})
        assert reply.status == 404 and "zoo serve toxicity-en" in reply.json["error"]
        comment = {"comment": {"text": KIND}, "requestedAttributes": {"TOXICITY": {}}}
        error = server.post("/v1alpha1/comments:analyze", comment).json["error"]
        assert error["details"][0]["errorType"] == "LANGUAGE_NOT_SUPPORTED_BY_ATTRIBUTE"
