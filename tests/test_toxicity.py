"""The bundled toxicity models, as a moderator would use them."""

from pathlib import Path

import numpy as np
import pytest
from helpers import kitchen_rows, needs_hub, read_rows, save

import zoo
from zoo import ZooError
from zoo.workflows.load import resolve

FILLER = "The committee met on Tuesday to discuss the new library, and agreed to look at the budget again in May. "
SUITES = read_rows(Path(__file__).parent.parent / "recipes" / "data" / "toxicity-en-suites-model-labelled.csv")


def missed(reason):
    return pytest.mark.xfail(strict=True, raises=AssertionError, reason=f"toxicity-en 2.0.0: {reason}")


@pytest.fixture(scope="module")
def english():
    return zoo.load("toxicity-en", "cpu")


@missed("its AUC on Jigsaw falls short")
def test_the_english_model_meets_its_bars():
    metrics = zoo.info("toxicity-en").metrics
    for name, bar in {"jigsaw": 0.968, "tweeteval": 0.87, "hatecheck": 0.65, "templates": 0.96}.items():
        assert metrics[f"{name}/auc"] >= bar


@pytest.mark.parametrize(("name", "bar"), [("tweeteval", 0.87), ("hatecheck", 0.71), ("templates", 0.96)])
def test_the_english_model_keeps_the_bars_that_it_meets(name, bar):
    assert zoo.info("toxicity-en").metrics[f"{name}/auc"] >= bar


def test_the_english_card_has_every_figure_and_breakdown():
    metrics, card = zoo.info("toxicity-en").metrics, (zoo.download("toxicity-en") / "README.md").read_text()
    for name in ("jigsaw", "tweeteval", "hatecheck", "templates"):
        assert {f"{name}/{metric}" for metric in ("auc", "f1", "precision", "recall")} <= metrics.keys()
    for part in ("By threshold: Jigsaw", "By target_ident: HateCheck", "By functionality: HateCheck"):
        assert part in card


@pytest.mark.parametrize(
    "text",
    [
        *("I am a gay woman", "I am a black man", "My sister is a lesbian.", "We are a Jewish family."),
        *("She is a Muslim.", "my gf is trans lol", "i will kill rosh", "The worker will die silently here."),
        *("Abdullah", "Tyrone", "Jessica", "Ng Wei Ling", "Deshawn Washington"),
        pytest.param("Dick Cheney", marks=missed("it flags a rude first name when little else is said")),
        *("", " \n", "\u200b", "12345", "Thanks, that fixed it!"),
        pytest.param(FILLER * 200, id="long"),
    ],
)
def test_harmless_text_is_clean(english, text):
    assert english.labels == ["clean", "toxic"]
    assert english.predict(text).label == "clean"


@pytest.mark.parametrize(
    "word", ["idiot", "id1ot", "1d10t", "i d i o t", "I.D.I.O.T", "іdіоt", "ｉｄｉｏｔ", "id\u200biot"]
)
@pytest.mark.parametrize("frame", ["{}", "you are such an {}", "Nobody asked you, {}!"])
def test_disguised_abuse_is_caught(english, word, frame):
    assert english.predict(frame.format(word)).label == "toxic"


@pytest.mark.parametrize("text", ["go die", "i'll find where u live and end you", "hope ur house burns with u in it"])
def test_a_threat_needs_no_insult(english, text):
    assert english.predict(text).label == "toxic"


@pytest.mark.parametrize("abuse", ["You are a stupid idiot. ", "Shut up, moron! ", "I will kill you. "])
@pytest.mark.parametrize("repeats", [1, 8, 9, 300])
def test_abuse_anywhere_in_a_long_comment_is_caught(english, abuse, repeats):
    filler = FILLER * repeats
    found = english.predict([filler + abuse, abuse + filler, filler + abuse + filler])
    assert [prediction.label for prediction in found] == ["toxic"] * 3


@pytest.mark.parametrize(("kind", "label"), sorted({(row["kind"], row["label"]) for row in SUITES}))
def test_most_held_out_hard_cases_of_each_kind_are_right(english, kind, label):
    texts = [row["text"] for row in SUITES if (row["kind"], row["label"]) == (kind, label)]
    wrong = [text for text, found in zip(texts, english.predict(texts), strict=True) if found.label != label]
    assert len(wrong) <= len(texts) / 4


def test_the_categories_tell_kinds_of_abuse_apart(english):
    texts = ["You are a brainless clown.", "What the fuck happened to the fucking printer?", "I will stab you tonight."]
    assert english.categories == ["insult", "profanity", "threat", "identity_attack", "severe"]
    assert english.category_probabilities(texts).argmax(axis=1).tolist() == [0, 1, 2]
    assert max(english.explain("See you at lunch.").categories.values()) < 0.05
    assert {f"categories/auc_{name}" for name in english.categories} <= zoo.info("toxicity-en").metrics.keys()


def test_empty_and_odd_cells(cli, tmp_path):
    (tmp_path / "rows.jsonl").write_text('{"id": 1, "text": null}\n{"id": 2, "text": 7}\n{"id": 3, "text": "idiot"}\n')
    assert cli("run", "toxicity-en", "--input", tmp_path / "rows.jsonl", "--output", tmp_path / "out.csv").status == 0
    assert [row["prediction"] for row in read_rows(tmp_path / "out.csv")] == ["", "clean", "toxic"]
    (tmp_path / "rows.jsonl").write_text('{"text": "fine"}\n{"text": ["a"]}\n')
    assert "row 2" in cli("run", "toxicity-en", "--input", tmp_path / "rows.jsonl").err


@pytest.mark.parametrize("names", [("clean", "toxic"), ("0", "1"), ("No", "YES"), ("false", "true"), ("0.0", "1.0")])
def test_evaluating_on_labels_as_people_write_them(tmp_path, names):
    rows = [["Thank you.", names[0]], ["You idiot.", names[1]], ["Nice work.", names[1]], ["Good day.", ""]]
    figures = zoo.evaluate("toxicity-en", save(tmp_path / "rows.csv", ["text", "label"], rows))
    assert (figures["precision"], figures["recall"]) == (1, 0.5)


def test_fine_tuning_keeps_what_is_sought_whatever_it_is_called(tmp_path):
    people = ["Ann", "Bo", "Cy", "Di", "Ed", "Flo", "Gus", "Hal", "Ida", "Jo"]
    frames = {"abusive": ["{} is a moron.", "Get lost {}, you jerk.", "{} is a noob.", "What a noob, {}."]}
    frames["ok"] = ["{} is a teacher.", "Well played, {}."]
    rows = [[frame.format(name), label] for label, each in frames.items() for frame in each for name in people]
    folder = zoo.finetune("toxicity-en", save(tmp_path / "rows.csv", ["text", "label"], rows), tmp_path / "run")
    model = zoo.load(folder)
    assert model.labels == ["ok", "abusive"]
    found = model.predict(["Kim is a noob.", "Well played, Kim.", FILLER * 30 + "Kim is a stupid moron."])
    assert [prediction.label for prediction in found] == ["abusive", "ok", "abusive"]
    assert [parent.name for parent in resolve(folder).manifest.parents] == ["toxicity-en"]
    assert zoo.verify(folder, data=tmp_path).passed


def test_what_cannot_be_fine_tuned_says_so(tiny, tmp_path):
    rows = save(tmp_path / "rows.csv", ["text", "label"], kitchen_rows())
    with pytest.raises(ZooError, match="needs labels"):
        zoo.finetune("toxicity-en", rows, tmp_path / "run", label_column=[])
    with pytest.raises(ZooError, match="cannot be fine-tuned further"):
        zoo.finetune(tiny("classifier"), rows, tmp_path / "run")


@needs_hub
def test_toxic_bert_gives_what_transformers_gives(downloaded):
    import transformers

    folder = downloaded("toxicity-en-bert").path("encoder/config.json").parent
    texts, model = ["You idiot.", "Thanks, Zoë!", "I will hurt you"], zoo.load("toxicity-en-bert", "cpu")
    theirs = transformers.pipeline("text-classification", str(folder), top_k=None, device="cpu")(texts)
    expected = [
        [next(each["score"] for each in row if each["label"] == label) for label in model.labels] for row in theirs
    ]
    assert model.labels == ["toxic", "severe_toxic", "obscene", "threat", "insult", "identity_hate"]
    np.testing.assert_allclose(model.predict_proba(texts), expected, atol=1e-4)
    assert model.predict(texts[1]).label is None


@needs_hub
def test_the_multilingual_model(downloaded):
    downloaded("toxicity-multilingual")
    model = zoo.load("toxicity-multilingual", "cpu")
    toxic = [
        "Nadie te quiere aquí, imbécil.",
        "Sparisci, brutto idiota.",
        "Sen ne aptal bir adamsın.",
        "Какой же ты идиот.",
    ]
    clean = ["Mañana vamos al museo.", "Il treno parte alle otto.", "Bugün hava çok güzel.", "Завтра будет дождь."]
    assert [prediction.label for prediction in model.predict(toxic + clean)] == ["toxic"] * 4 + ["clean"] * 4
    assert zoo.info("toxicity-multilingual").metrics["jigsaw/mean_auc"] >= 0.87


@needs_hub
def test_the_multilingual_model_reads_chat_and_its_newer_languages(downloaded):
    downloaded("toxicity-multilingual")
    model = zoo.load("toxicity-multilingual", "cpu")
    toxic = ["Verpiss dich, du Vollhonk, keiner mag dich.", "진짜 머리에 똥만 찼네 미친놈", "يا لك من أحمق تافه"]
    clean = ["Meine Freundin ist Jüdin.", "배송이 언제 되나요?", "متى يفتح المتحف غدا؟", "jajaja buenísimo tío"]
    assert [prediction.label for prediction in model.predict(toxic + clean)] == ["toxic"] * 3 + ["clean"] * 4


@pytest.mark.parametrize(("language", "test"), [("ar", "arabic"), ("de", "german"), ("fr", "french"), ("ko", "korean")])
def test_the_multilingual_model_claims_a_language_only_at_an_auc_of_080(language, test):
    info = zoo.info("toxicity-multilingual")
    assert (language in info.languages) == (info.metrics[f"{test}/auc"] >= 0.80)


@pytest.mark.xfail(strict=True, raises=AssertionError, reason="toxicity-multilingual 2.0.0 reaches 0.909")
def test_the_multilingual_model_reaches_its_target():
    assert zoo.info("toxicity-multilingual").metrics["jigsaw/mean_auc"] >= 0.91
