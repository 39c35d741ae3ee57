"""Perspective's comments:analyze, through Google's own client."""

import json
import time

import httplib2
import pytest
from googleapiclient import discovery
from googleapiclient.errors import HttpError
from test_server_support import running_server

import zoo
from zoo.server.perspective import _sentences

KEY = "a-key-for-these-tests"
RUDE, KIND = "Shut up, you stupid idiot.", "Thank you for the careful review."
MALAY = "Kau memang bodoh, tak guna langsung jadi manusia."
WELSH = "Mae'r tywydd yn braf iawn heddiw ac rydw i eisiau mynd am dro."
CATEGORIES = {"INSULT": "insult", "PROFANITY": "profanity", "THREAT": "threat", "SEVERE_TOXICITY": "severe"}
CATEGORIES["IDENTITY_ATTACK"] = "identity_attack"


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    environment = {"ZOO_SERVE_KEY": KEY, "HF_HUB_CACHE": str(tmp_path_factory.mktemp("cache"))}
    with running_server("--device", "cpu", env=environment) as running:
        yield running


def build(server, key):
    return discovery.build(
        "commentanalyzer",
        "v1alpha1",
        developerKey=key,
        discoveryServiceUrl=f"{server.url}/$discovery/rest?version=v1alpha1",
        static_discovery=False,
        http=httplib2.Http(proxy_info=None),
    )


@pytest.fixture
def analyze(server):
    def call(text, attributes=("TOXICITY",), **more):
        requested = attributes if isinstance(attributes, dict) else {name: {} for name in attributes}
        body = {"comment": {"text": text}, "requestedAttributes": requested, **more}
        return client.comments().analyze(body=body).execute()

    with build(server, KEY) as client:
        yield call


@pytest.fixture
def refused(analyze):
    def call(*arguments, **more):
        with pytest.raises(HttpError) as raised:
            analyze(*arguments, **more)
        error = json.loads(raised.value.content)["error"]
        assert (raised.value.status_code, error["code"], error["status"]) == (400, 400, "INVALID_ARGUMENT")
        assert raised.value.error_details == error["details"]
        return error["details"][0] | {"message": error["message"]}

    return call


@pytest.fixture(scope="module")
def english():
    return zoo.load("toxicity-en", "cpu")


def summary(reply, attribute="TOXICITY"):
    return reply["attributeScores"][attribute]["summaryScore"]["value"]


def test_a_reply_has_perspectives_form(analyze, english):
    score = {"value": pytest.approx(english.predict(RUDE).scores["toxic"], abs=1e-6), "type": "PROBABILITY"}
    spans = [{"begin": 0, "end": len(RUDE), "score": score}]
    assert analyze(RUDE, clientToken="row 7") == {
        "attributeScores": {"TOXICITY": {"summaryScore": score, "spanScores": spans}},
        "languages": ["en"],
        "detectedLanguages": ["en"],
        "clientToken": "row 7",
    }


def test_a_wrong_key_is_refused(server):
    with pytest.raises(HttpError) as raised:
        build(server, "another-key-altogether")
    assert raised.value.status_code == 401


def test_the_client_survives_a_pause_between_comments():
    prelude = "from zoo.server import limits; limits.IDLE_SECONDS = 0.1"
    with running_server(prelude=prelude) as server, build(server, KEY) as client:
        for _ in range(2):
            time.sleep(0.4)
            with pytest.raises(HttpError, match="COMMENT_EMPTY"):
                client.comments().analyze(body={"comment": {"text": ""}}).execute()


def test_the_categories_are_attributes(analyze, english):
    reply, expected = analyze(RUDE, list(CATEGORIES)), english.explain(RUDE).categories
    found = {CATEGORIES[name]: summary(reply, name) for name in reply["attributeScores"]}
    assert found == pytest.approx(expected, abs=1e-5)


def test_keys_and_values_are_taken_as_clients_send_them(server):
    body = {
        "comment": {"text": f"{KIND} {RUDE}", "type": "PLAIN_TEXT"},
        "requested_attributes": {"TOXICITY": {"score_type": "PROBABILITY", "score_threshold": "0.5"}, "INSULT": None},
        "span_annotations": "true",
        "client_token": "7",
        "languages": None,
        "doNotStore": "true",
        "sessionId": "s",
        "communityId": "c",
        "context": {"entries": [{"text": "earlier"}]},
    }
    reply = server.post(f"/v1alpha1/comments%3Aanalyze?key={KEY}", body).json
    assert [len(each["spanScores"]) for each in reply["attributeScores"].values()] == [1, 2]
    assert reply["clientToken"] == "7"


def test_a_score_under_the_threshold_is_left_out(analyze):
    requested = {"TOXICITY": {"scoreThreshold": 0.5}, "INSULT": {"scoreThreshold": 0}}
    scores = analyze(KIND, requested)["attributeScores"]
    assert scores["TOXICITY"] == {} and "summaryScore" in scores["INSULT"]
    assert summary(analyze(RUDE, requested)) > 0.5


def test_spans_are_sentences_counted_in_utf16(analyze):
    sentences = ["What a lovely day 🌞🌞! ", f"{RUDE}\n\n", KIND]
    text = "".join(sentences)
    reply = analyze(text, spanAnnotations=True)
    spans, units = reply["attributeScores"]["TOXICITY"]["spanScores"], text.encode("utf-16-le")
    assert [units[2 * span["begin"] : 2 * span["end"]].decode("utf-16-le") for span in spans] == sentences
    assert [span["score"]["value"] > 0.5 for span in spans] == [False, True, False]
    assert summary(reply) == pytest.approx(summary(analyze(text)), abs=1e-5)


@pytest.mark.parametrize(
    "parts",
    [
        ["\n One. ", 'He said "two!" ', "v1.2 costs 3.50...\n"],
        ["你好。", "「再见！」", "好"],
        ["." * 20_000],
        ["a\r\n", "b"],
    ],
    ids=["english", "chinese", "dots", "lines"],
)
def test_sentences(parts):
    assert _sentences("".join(parts)) == parts


def test_very_many_sentences_are_joined():
    parts = _sentences("No. " * 5000)
    assert 128 < len(parts) <= 256 and "".join(parts) == "No. " * 5000


def test_the_language_picks_the_model(analyze):
    expected = zoo.load("toxicity-ms-id", "cpu").predict(MALAY).scores["toxic"]
    for stated in ([], ["ms"], ["ms-MY"], ["en", "ms"], ["en"]):
        reply = analyze(MALAY, languages=stated)
        assert summary(reply) == pytest.approx(expected, abs=1e-5)
    # English was stated, and its model cannot read this.
    assert reply["languages"] in (["ms"], ["id"])
    assert summary(analyze(RUDE, languages=["ms", "en"])) == summary(analyze(RUDE, languages=["EN"]))


@pytest.mark.parametrize("line", ["lol", "gg ez", "no u", "stfu noob", "u suck", "🖕", "42", "?!"])
def test_a_short_chat_line_is_scored_as_english(analyze, english, line):
    reply = analyze(line)
    assert reply["languages"] == ["en"]
    assert summary(reply) == pytest.approx(english.predict(line).scores["toxic"], abs=1e-5)


def test_a_stated_language_stands_unless_another_is_clear(analyze, refused, english):
    doubted = next(line for line in ("kys fag", "kys idiot", "kys moron", "kys dick") if not english.can_read(line))
    assert refused(doubted)["errorType"] == "LANGUAGE_DETECTION_FAILED"
    assert summary(analyze(doubted, languages=["en"])) > 0.5
    assert refused(WELSH, languages=["en"])["errorType"] == "LANGUAGE_NOT_SUPPORTED_BY_ATTRIBUTE"


@pytest.mark.parametrize(("text", "stated"), [(WELSH, []), (KIND, ["cy"]), (KIND, ["en", "cy"])])
def test_a_language_that_no_model_has(refused, text, stated):
    error = refused(text, languages=stated)
    assert error["errorType"] == "LANGUAGE_NOT_SUPPORTED_BY_ATTRIBUTE"
    assert error["languageNotSupportedByAttributeError"] == {"attribute": "TOXICITY", "detectedLanguages": ["cy"]}


def test_a_language_whose_model_is_not_downloaded(refused):
    error = refused("Сегодня на улице прекрасная погода, и мы идём гулять.")
    assert error["languageNotSupportedByAttributeError"]["detectedLanguages"] == ["ru"]
    assert "zoo download toxicity-multilingual" in error["message"]


@pytest.mark.parametrize(
    ("text", "more", "error_type"),
    [
        ("", {}, "COMMENT_EMPTY"),
        (" \n", {}, "COMMENT_EMPTY"),
        (KIND, {"comment": None}, "COMMENT_EMPTY"),
        ("é" * 10_241, {}, "COMMENT_TOO_LONG"),
        (KIND, {"attributes": {}}, "NO_REQUESTED_ATTRIBUTES"),
        (KIND, {"attributes": ["TOXICTY"]}, "INVALID_REQUEST"),
        (KIND, {"attributes": {"TOXICITY": {"scoreType": "STD_DEV_SCORE"}}}, "INVALID_REQUEST"),
        (KIND, {"attributes": {"TOXICITY": {"scoreThreshold": "NaN"}}}, "INVALID_REQUEST"),
        (7, {}, "INVALID_REQUEST"),
        ("ᏣᎳᎩ ᎦᏬᏂᎯᏍᏗ", {}, "LANGUAGE_DETECTION_FAILED"),
        ("ᏣᎳᎩ ᎦᏬᏂᎯᏍᏗ", {"languages": ["en"]}, "LANGUAGE_DETECTION_FAILED"),
    ],
    ids=range(11),
)
def test_each_error_has_its_type(refused, text, more, error_type):
    assert refused(text, **more)["errorType"] == error_type
