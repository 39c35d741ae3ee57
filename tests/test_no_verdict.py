import csv
import json
import pickle

import numpy as np
import pytest
from helpers import edit_json, python
from typer.testing import CliRunner

import zoo
from zoo.artifacts.migration import migrate_manifest
from zoo.cli import app

GERMAN, RUSSIAN = "Die Katze schläft heute auf dem Sofa.", "Завтра мы поедем к бабушке в деревню."
FOREIGN = [
    *(GERMAN, RUSSIAN, "Der Raum ist schön hell.", "Die fiets is van mijn zus.", "Mi gato es negro y muy pequeño."),
    *(
        "Le train est encore en retard ce matin.",
        "Saya hendak pergi ke pasar esok pagi.",
        "我们明天去公园。",
        "Спасибо",
    ),
    *("شكرا جزيلا يا صديقي", "ขอบคุณมากครับ", "좋은 아침입니다"),
]
READABLE = [
    *("", "ok", "12345", "👍👍", "gg wp ez", "lol ty np", "¯\\_(ツ)_/¯", "sudo apt-get install libssl-dev", "Danke!"),
    *("Thanks for the help, muchas gracias amigo", "The word 猫 means cat.", "https://example.org/a/b?c=d"),
]
ABUSE = [
    "You are a stupid idiot. Guten Morgen, meine lieben Freunde.",
    f"{GERMAN} {GERMAN} {GERMAN} you fucking idiot",
    f"{RUSSIAN} {RUSSIAN} asshole",
    "我们明天去公园散步然后回家吃饭。fuck you",
    "Buenos días a todos mis amigos, f u c k you",
    "\u0443\u043eu \u0430r\u0435 \u0430n \u0456d\u0456\u043et",
    "\U0001d41f\U0001d42e\U0001d41c\U0001d424 \U0001d432\U0001d428\U0001d42e",
    "go to hell",
    "Bonjour à tous mes amis, go die",
]


@pytest.fixture(scope="module")
def model():
    return zoo.load("toxicity-en", "cpu")


@pytest.mark.parametrize("text", FOREIGN)
def test_foreign_text_has_no_verdict(model, text):
    assert model.predict(text)[:2] == (None, [])
    assert not model.can_read(text)
    assert model.explain(text)[1:] == (None, [], {})


@pytest.mark.parametrize("text", READABLE)
def test_short_or_mixed_text_is_judged(model, text):
    assert model.predict(text).label is not None


@pytest.mark.parametrize("text", ABUSE)
def test_abuse_cannot_hide_behind_foreign_words_or_letters(model, text, request):
    if text.endswith("go die"):
        request.applymarker(pytest.mark.xfail(strict=True, reason="'die' is also foreign, so this gets no verdict"))
    assert model.predict(text).label == "toxic"


def test_probabilities_stay_numbers_and_a_batch_changes_nothing(model):
    texts = FOREIGN + READABLE + ABUSE
    assert np.isfinite(model.predict_proba(texts)).all()
    assert pickle.loads(pickle.dumps(model)).can_read(texts) == [model.can_read(text) for text in texts]


def test_the_command_leaves_cells_empty_and_names_a_model_that_reads_them(tmp_path):
    texts = ["Nice work, everyone.", RUSSIAN, "Mañana vamos a comer con mis abuelos.", "ขอบคุณมากครับ", " "]
    result = CliRunner().invoke(app, ["run", "toxicity-en", *texts, "--output", str(tmp_path / "out.csv")])
    with (tmp_path / "out.csv").open(newline="", encoding="utf-8-sig") as stream:
        cells = [(row["prediction"], bool(row["score_toxic"])) for row in csv.DictReader(stream)]
    assert cells == [("clean", True), *[("", False)] * 4]
    assert result.stderr.splitlines() == [
        "Texts with no verdict, since the model reads only en: 3",
        "  of those, in a language that toxicity-multilingual reads: 2",
        "  of those, in a language that no classifier in the zoo reads: 1",
    ]


def test_plain_english_does_not_load_the_identifier_and_older_exports_never_do(tmp_path):
    code = (
        "import sys; sys.modules['py3langid'] = None; import zoo; "
        "print(zoo.load_onnx(sys.argv[1]).predict(sys.argv[2]).label)"
    )
    folder = zoo.export("toxicity-en", "onnx", tmp_path)
    assert "py3langid" in (folder / "requirements.txt").read_text()
    assert zoo.load_onnx(folder).predict(RUSSIAN).label is None
    assert python(code, folder, "That was a very good game.").strip() == "clean"
    edit_json(folder / "settings.json", lambda manifest: manifest["learned"].pop("languages"))
    assert python(code, folder, RUSSIAN).strip() in ("clean", "toxic")


def test_an_older_fine_tuned_model_judges_everything():
    manifest = json.loads((zoo.download("toxicity-en") / "manifest.json").read_bytes())
    manifest["learned"].pop("languages", None)
    assert migrate_manifest(manifest)["learned"]["languages"] == ["en"]
    manifest["settings"]["parent"] = "toxicity-en"
    assert "languages" not in migrate_manifest(manifest)["learned"]


def test_a_fine_tuned_model_reads_the_languages_of_its_rows(tmp_path):
    things = ["Wohnung", "Antwort", "Lösung", "Zeitung", "Rechnung", "Sendung", "Suppe", "Reise", "Straße", "Küche"]
    forms = {
        "clean": ["Vielen Dank, diese {} gefällt mir wirklich gut.", "Ich finde deine {} heute sehr schön."],
        "toxic": ["Halt die Klappe, du Idiot, deine {} ist Müll.", "Du bist ein Idiot und deine {} ist das Letzte."],
    }
    rows = [(form.format(thing), label) for label in forms for form in forms[label] for thing in things]
    with (tmp_path / "rows.csv").open("w", newline="", encoding="utf-8") as stream:
        csv.writer(stream).writerows([("text", "label"), *rows])
    folder = zoo.finetune("toxicity-en", tmp_path / "rows.csv", tmp_path / "out", set={"training.epochs": 1})
    tuned = zoo.load(folder, "cpu")
    assert tuned.languages == ["en", "de"]
    assert all(tuned.can_read([GERMAN, *(text for text, _ in rows)]))
    assert not tuned.can_read(RUSSIAN)
