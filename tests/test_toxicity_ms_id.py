"""The bundled Malay and Indonesian toxicity model, as a moderator would use it."""

from pathlib import Path

import numpy as np
import pytest
from helpers import read_rows

import zoo
from zoo.workflows.load import resolve

NAME = "toxicity-ms-id"
SUITES = Path(__file__).parent.parent / "recipes/data/toxicity-ms-id-suites-model-labelled.csv"
FILLER = "Jawatankuasa bermesyuarat pada hari Selasa untuk membincangkan perpustakaan baharu dan belanjawannya. "


def missed(*values, reason):
    return pytest.param(*values, marks=pytest.mark.xfail(strict=True, raises=AssertionError, reason=reason))


@pytest.fixture(scope="module")
def model():
    return zoo.load(NAME, "cpu")


@pytest.mark.parametrize(
    ("test_set", "bar"), [("ibrohim", 0.95), missed("hatem", 0.74, reason="1.0.0 has 0.702"), ("jigsaw", 0.94)]
)
def test_it_meets_its_bars(test_set, bar):
    assert zoo.info(NAME).metrics[f"{test_set}/auc"] >= bar


@pytest.mark.parametrize(
    ("test_set", "rows"),
    [
        ("ibrohim", "same rows"),
        ("hatem", "same rows"),
        ("jigsaw", "same rows"),
        ("netifier", "same rows"),
        ("news_comments", "same rows"),
        ("ibrohim", "Ibrohim and Budi alone"),
        missed("hatem", "HateM alone", reason="1.0.0 has 0.702 against 0.723"),
    ],
)
def test_it_is_not_behind_character_tf_idf(test_set, rows):
    studies = {(each.system, each.evaluation, each.name): each.value for each in resolve(NAME).results().studies}
    assert zoo.info(NAME).metrics[f"{test_set}/auc"] >= studies[f"Character TF-IDF, {rows}", test_set, "auc"]


@pytest.mark.parametrize("language", ["ms", "id", "en"])
def test_it_flags_little_news(language):
    assert zoo.info(NAME).metrics[f"ntrex_{language}/false_positive_rate"] <= 0.02


@pytest.mark.parametrize(
    "text",
    [
        "Kedai ni jual daging babi tak?",
        "Terima kasih, sangat membantu!",
        "Anjing tetangga suka tidur di teras kami",
        "Cikgu matematik saya orang India",
        "Keluarga kami beragama Hindu",
        "aku org cina, dia org melayu",
        "Saya Muslim dan istri saya Katolik",
        "jom lunch kat cafe tu, i belanja",
        "Thanks, that fixed it!",
        "",
        pytest.param(FILLER * 100, id="long"),
    ],
)
def test_harmless_text_is_clean(model, text):
    assert model.labels == ["clean", "toxic"]
    assert model.predict(text).label == "clean"


@pytest.mark.parametrize(
    "text",
    [
        "ko ni bodo sgt la wei",
        "dasar goblok, gk punya otak lu",
        "b4ngs4t kau",
        "tolooool bgt lo",
        "aku bunuh ko mlm ni, tgk la",
        "gw bacok lu kalo nongol lagi",
        "You are a stupid idiot.",
        pytest.param(FILLER * 20 + "Kau memang bangsat bodoh! " + FILLER * 20, id="long"),
    ],
)
def test_insults_and_threats_in_chat_spelling_are_toxic(model, text):
    assert model.predict(text).label == "toxic"


@pytest.mark.parametrize(
    "kind", ["everyday", "identity", "literal_senses", "insults", "hate", missed("threats", reason="it finds 14 of 16")]
)
def test_it_is_right_on_nine_in_ten_hard_cases_of_each_kind(model, kind):
    rows = [row for row in read_rows(SUITES) if row["kind"] == kind]
    found = model.predict([row["text"] for row in rows])
    assert np.mean([each.label == row["label"] for each, row in zip(found, rows, strict=True)]) >= 0.9


def test_it_says_which_words_and_what_kind(model):
    insult, threat = model.explain(["Semalam si tolol itu datang lagi", "esok aku tikam kau"])
    assert "tolol" in " ".join(span.text for span in insult.spans)
    assert list(threat.categories) == ["insult", "profanity", "threat", "identity_attack", "severe"]
    assert threat.categories["threat"] > 0.5 > insult.categories["threat"]
    measured = {name.partition("/auc_")[2] for name in zoo.info(NAME).metrics}
    assert measured >= threat.categories.keys()


def test_another_script_gets_no_verdict(model):
    assert model.predict("Увидимся завтра утром.").label is None


def test_its_export_gives_the_same_scores(model, tmp_path):
    texts = ["makasih ya kak", "bodoh la kau", FILLER * 20]
    exported = zoo.load_onnx(zoo.export(NAME, "onnx", tmp_path / "onnx"))
    np.testing.assert_allclose(exported.predict_proba(texts), model.predict_proba(texts), atol=1e-3)


def test_its_card_gives_its_terms():
    assert zoo.info(NAME).license == "cc-by-nc-sa-4.0"
    assert "non-commercial" in (zoo.download(NAME) / "README.md").read_text()
