"""`zoo.sklearn.TextClassifier` among scikit-learn's own tools."""

import pickle
import shutil
import tempfile

import numpy as np
import pandas as pd
import pytest
import torch
from helpers import kitchen_rows, python, tiny_bert
from scipy import sparse
from sklearn.base import clone, is_classifier
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer
from sklearn.utils import estimator_checks, get_tags

import zoo
from zoo import ZooError
from zoo.families.classifier.probe import reuse
from zoo.hub import encoders
from zoo.sklearn import TextClassifier

TEXTS = [text for text, _ in kitchen_rows()[:90]]
FOOD = np.array([label == "food" for _, label in kitchen_rows()[:90]])
LABELS = np.where(FOOD, "food", "other")
# 0 for other places, 1 for a kitchen, and 2 for the other places with food.
PLACES = FOOD * np.array([1 if "dapur" in text else 2 for text in TEXTS])


@pytest.fixture
def estimator(tiny):
    return TextClassifier(str(tiny("encoder")))


def test_it_keeps_scikit_learns_conventions():
    estimator = TextClassifier()
    assert python("import zoo; print(zoo.sklearn.TextClassifier())") == "TextClassifier()"
    assert estimator.parent == "encoder-multilingual"
    assert is_classifier(estimator)
    assert get_tags(estimator).input_tags.string
    for name in (
        "no_attributes_set_in_init",
        "parameters_default_constructible",
        "get_params_invariance",
        "set_params",
    ):
        getattr(estimator_checks, f"check_{name}")("TextClassifier", estimator)
    with pytest.raises(NotFittedError):
        clone(estimator).predict(TEXTS)


@pytest.mark.parametrize(
    "labels",
    [
        FOOD,
        pd.Series(FOOD, dtype="boolean"),
        np.array([10, 2, -1])[PLACES],
        pd.Series(np.array(["a, b", "Z", "b"])[PLACES], index=range(90, 0, -1), dtype="category"),
        np.array(["yes", "Yes.", ""])[PLACES].tolist(),
    ],
    ids=["Boolean", "nullable", "numbers", "categorical", "alike"],
)
def test_classes_are_the_callers_own_in_sorted_order(estimator, labels):
    predicted, scores = estimator.fit(TEXTS, labels).predict(TEXTS), estimator.predict_proba(TEXTS)
    classes = sorted(set(np.asarray(labels).tolist()))
    assert estimator.classes_.tolist() == classes
    assert type(predicted.tolist()[0]) is type(classes[0])
    assert np.mean(predicted == np.asarray(labels)) > 0.9
    assert (estimator.classes_[scores.argmax(axis=1)] == predicted).all()
    assert scores.sum(axis=1) == pytest.approx(1)


def test_texts_come_in_any_container(estimator):
    expected = estimator.fit(pd.DataFrame({"review": TEXTS}), pd.DataFrame(LABELS)).predict_proba([*TEXTS[:3], ""])
    given = [*TEXTS[:3], None]
    for texts in (iter(given), np.array(given), np.array(given)[:, None], pd.Series(given, index=[7, 7, 1, 0])):
        assert estimator.predict_proba(texts) == pytest.approx(expected)
    assert estimator.predict([]).shape == (0,)


@pytest.mark.parametrize("container", [np.array, sparse.csr_array, pd.DataFrame])
def test_an_indicator_matrix_gives_several_labels(estimator, container):
    # Twelve columns, so that "10" would sort before "2". Most have no text.
    matrix = np.zeros((len(TEXTS), 12), int)
    matrix[:, 2], matrix[:, 10], matrix[:, 11] = FOOD, PLACES == 1, ~FOOD
    assert estimator.fit(TEXTS, container(matrix)).score(TEXTS, matrix) > 0.85
    assert estimator.classes_.tolist() == list(range(12))
    assert not estimator.predict_proba(TEXTS)[:, :2].any()


def test_a_search_over_a_pipeline_encodes_each_text_once_and_leaves_no_trace(estimator, monkeypatch, tmp_path, capfd):
    encoded, run = [], encoders.run_transformer
    monkeypatch.setattr(
        encoders, "run_transformer", lambda *given, **more: encoded.extend(given[1]) or run(*given, **more)
    )
    built, load = [], encoders.load
    monkeypatch.setattr(encoders, "load", lambda *given: built.append(given) or load(*given))
    monkeypatch.setattr(reuse, "_PARTS", {})
    monkeypatch.setattr(reuse, "FEATURES", reuse.FeatureCache())
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    monkeypatch.chdir(tmp_path)
    capfd.readouterr()
    state = torch.get_rng_state()
    pipeline = make_pipeline(FunctionTransformer(np.char.strip), estimator)
    search = GridSearchCV(pipeline, {"textclassifier__min_rows": np.array([1, 3])}, cv=2, scoring="roc_auc")
    assert search.fit(TEXTS, LABELS).best_score_ > 0.9
    assert len(built) == 1
    # The labels' names are encoded too.
    assert len(set(TEXTS)) <= len(encoded) <= len({*TEXTS, *LABELS})
    assert tuple(capfd.readouterr()) == ("", "")
    assert not [path for path in tmp_path.rglob("*") if path.is_file()]
    assert torch.equal(state, torch.get_rng_state())


def test_the_features_that_are_kept_have_a_limit(monkeypatch):
    monkeypatch.setattr(reuse, "MAX_BYTES", 16)
    cache, asked = reuse.FeatureCache(), []

    def encode(texts):
        asked.extend(text[0] for text in texts)
        return np.array(texts, float)

    for encoder, texts in (("a", [[1], [2], [3], [3]]), ("a", [[3], [1]]), ("b", [[1]])):
        assert cache.get(encoder, texts, encode).tolist() == texts
    assert asked == [1, 2, 3, 1, 1]


def test_two_workers_give_the_same_scores(estimator):
    scores = [cross_val_score(estimator, TEXTS, LABELS, cv=2, scoring="neg_log_loss", n_jobs=jobs) for jobs in (1, 2)]
    assert scores[1] == pytest.approx(scores[0], abs=1e-3)


@pytest.mark.parametrize(
    ("parent", "parameters"),
    [("encoder", {}), ("encoder", {"tuning": "lora"}), ("language-model", {}), ("toxicity-en", {})],
)
def test_any_parent_is_silent_pickles_whole_and_saves_an_artifact(parent, parameters, tiny, tmp_path, capfd):
    copy = zoo.download(parent if parent == "toxicity-en" else tiny(parent), tmp_path / "parent")
    capfd.readouterr()
    estimator = TextClassifier(copy, epochs=1, random_state=1, **parameters).fit(TEXTS, LABELS)
    assert tuple(capfd.readouterr()) == ("", "")
    folder, pickled = estimator.save(tmp_path / "saved"), pickle.dumps(estimator)
    with pytest.raises(ZooError, match="not empty"):
        estimator.save(folder)
    shutil.rmtree(copy)
    assert pickle.loads(pickled).predict_proba(TEXTS) == pytest.approx(estimator.predict_proba(TEXTS))
    assert [each.label for each in zoo.load(folder).predict(TEXTS)] == estimator.predict(TEXTS).tolist()
    assert zoo.load(folder).predict_proba(TEXTS) == pytest.approx(estimator.model_.predict_proba(TEXTS), abs=1e-5)
    assert "| test rows | 0 |" in (card := (folder / "README.md").read_text()) or "test rows" not in card


def test_a_later_fit_changes_no_earlier_model(estimator):
    earlier = clone(estimator).fit(TEXTS, LABELS).model_
    before = earlier.predict_proba(TEXTS)
    for tuning in ("lora", "frozen"):
        clone(estimator).set_params(tuning=tuning).fit(TEXTS, PLACES)
    assert (earlier.predict_proba(TEXTS) == before).all()


def test_a_parent_can_be_an_encoder_on_the_hub(hub, tmp_path):
    hub.add("makers/other", tiny_bert(tmp_path / "files"))
    estimator = TextClassifier("makers/other").fit(TEXTS, LABELS)
    assert estimator.score(TEXTS, LABELS) > 0.9
    assert zoo.load(estimator.save(tmp_path / "saved")).labels == ["food", "other"]


def test_every_row_is_learned(estimator):
    texts = [f"di {word * 3}" for word in "abcdefghijklmnopqrstuvwx"]
    labels = np.random.default_rng(0).permutation(24) % 3
    assert estimator.set_params(min_rows=1).fit(texts, labels).score(texts, labels) == 1


@pytest.mark.parametrize(
    ("texts", "labels", "message"),
    [
        ("one text", LABELS, "list of texts, or one column of them, not str"),
        (pd.DataFrame({"a": TEXTS, "b": TEXTS}), LABELS, r"shape \(90, 2\)"),
        (range(90), LABELS, "At index 0 it has int"),
        (TEXTS, LABELS[1:], "inconsistent numbers"),
        (TEXTS, None, "needs labels"),
        (TEXTS, [*LABELS[1:], np.nan], "no label at index 89"),
        (TEXTS, np.linspace(0, 1, 90), "continuous"),
        (TEXTS, [["a"], ["a", "b"]] * 45, "MultiLabelBinarizer"),
    ],
)
def test_bad_input_is_a_value_error(texts, labels, message):
    with pytest.raises(ValueError, match=message):
        TextClassifier().fit(texts, labels)


def test_too_few_rows_are_named_without_a_temporary_path(estimator):
    with pytest.raises(ZooError, match=r"^The training set has 4 distinct"):
        estimator.fit(TEXTS[:4], [0, 1, 0, 1])
