"""What a classifier needs to learn from unlike data sets: derived columns, a trimmed vocabulary and specialists."""

import json

import pytest
from helpers import kitchen_rows, save, tiny_bert

import zoo
from zoo import ZooError
from zoo.data.fetch import fetch
from zoo.data.labels import read_examples
from zoo.source import Source
from zoo.workflows.load import resolve

MARKS = [["calm", 0, 0], ["rude", 0, 1], ["hateful", "yes", ""], ["both", 1, 1]]
PARCELS = [[f"parcel {day} {hour} was {word}", word] for day in "abcdef" for hour in "uvwxy" for word in ("ok", "lost")]


def read(path, **settings):
    return [
        (each.text, *each.labels, *each.groups) for each in read_examples(fetch(Source(path=str(path), **settings)))
    ]


def train(tmp_path, **settings):
    rows = [[f"meal {day} {hour} was {word}", label] for (day, hour, word, label) in meals()]
    (tmp_path / "harmless.txt").write_text("meal was tasty\nthe meal was tasty\nit was tasty\nmeal was rotten\n")
    data = {
        "rows": {"path": str(save(tmp_path / "meals.csv", ["text", "label"], rows))},
        "parcels": {"path": str(save(tmp_path / "parcels.csv", ["text", "label"], PARCELS))},
    }
    data["parcels"]["label_map"] = {"ok": "ok", "lost": "bad"}
    harmless = {"path": str(tmp_path / "harmless.txt"), "label": "ok"}
    usual = {"data": data, "labels": ["ok", "bad"], "folds": 1, "studies.baseline": False}
    usual["evaluations.harmless"] = {"kind": "harmless", "data": harmless}
    return zoo.train("tiny-recurrent", tmp_path / "run", set=usual | settings)


def meals():
    return [(day, hour, *kind) for day in "abcdef" for hour in "uvwxy" for kind in (("tasty", "ok"), ("rotten", "bad"))]


def test_a_derived_column_says_whether_any_of_its_columns_is_marked(tmp_path):
    path = save(tmp_path / "rows.csv", ["text", "hate", "abuse"], MARKS)
    found = read(path, any_of={"toxic": ["hate", "abuse"], "identity": ["hate"]}, labels=["toxic"], groups=["identity"])
    assert found == [("calm", "0", "0"), ("rude", "1", "0"), ("hateful", "1", "1"), ("both", "1", "1")]


@pytest.mark.parametrize(
    ("any_of", "fault"),
    [
        ({"toxic": ["hate", "spam"]}, "no column 'spam'"),
        ({"toxic": ["text"]}, "row 2: 'text' is 'calm'"),
        ({"toxic": ["hate"], "abuse": ["hate"]}, "already has a column 'abuse'"),
    ],
)
def test_a_faulty_derived_column_is_refused(tmp_path, any_of, fault):
    with pytest.raises(ZooError, match=fault):
        read(save(tmp_path / "rows.csv", ["text", "hate", "abuse"], MARKS), any_of=any_of, labels=["toxic"])


def test_a_json_list_of_texts_is_a_column_of_them(tmp_path):
    (tmp_path / "texts.json").write_text(json.dumps(["jom makan", "dah\nkenyang"]))
    assert read(tmp_path / "texts.json", label="clean") == [("jom makan", "clean"), ("dah kenyang", "clean")]


def test_specialists_learn_only_their_own_sources(tmp_path):
    baselines = {"all": [], "parcels alone": ["parcels"]}
    folder = train(tmp_path, **{"blend.sources": {"rows": 0.5}, "studies.character_baselines": baselines})
    results = resolve(folder).results()
    areas = {study.system: study.value for study in results.studies if study.name == "auc"}
    assert areas["all"] == 1 > areas["parcels alone"]
    assert zoo.info(folder).metrics["harmless/false_positive_rate"] == 0.25
    tasty, rotten, ok, lost = zoo.load(folder)._ngrams.logits(["tasty", "rotten", "ok", "lost"])[:, 0]
    assert rotten - tasty > 3 * abs(lost - ok)
    assert zoo.verify(folder, data=tmp_path).passed


def test_regressions_for_several_sources_are_merged_into_one(tmp_path):
    folder = train(tmp_path, **{"blend.sources": [{"rows": 0.5}, {"parcels": 0.5}]})
    logits = zoo.load(folder)._ngrams.logits(["tasty", "rotten", "ok", "lost"])
    tasty, rotten, ok, lost = logits[:, 0]
    assert logits.shape == (4, 1)
    assert 1 / 3 < (rotten - tasty) / (lost - ok) < 3
    assert rotten > tasty
    assert zoo.verify(folder, data=tmp_path).passed


@pytest.mark.parametrize(
    ("settings", "fault"),
    [
        ({"blend.sources": {"drinks": 1}}, "'drinks' is not one of the sources"),
        ({"blend.sources": [{"rows": 1}, {"drinks": 1}]}, "'drinks' is not one of the sources"),
        ({"studies.character_baselines": {"x": ["drinks"]}}, "'drinks' is not one of the sources"),
        ({"evaluations.test.kind": "harmless"}, "rows that hold nothing to find"),
        ({"tokenizer.whole_words": 2}, "whole_words"),
    ],
)
def test_a_mistake_stops_the_run_before_training(tmp_path, settings, fault):
    with pytest.raises(ZooError, match=fault):
        train(tmp_path, **settings)
    assert not list(tmp_path.rglob("*.pt"))


def test_a_trimmed_vocabulary_has_common_words_and_the_pieces_of_rare_ones(tmp_path, hub):
    files = tiny_bert(tmp_path / "bert")
    files["vocab.txt"] = files["vocab.txt"].replace(b"[MASK]", b"##nya")
    rows = [[f"{text} wkwk", label] for text, label in kitchen_rows()]
    rows += [[f"{text} dapurnya", label] for text, label in kitchen_rows()[:9]]
    settings = {"embeddings.bert": {"repository": "makers/bert", "commit": hub.add("makers/bert", files)}}
    settings |= {"tokenizer": {"pieces": "bert", "whole_words": 10}, "min_rows": 1, "studies.baseline": False}
    settings |= {"data.rows.path": str(save(tmp_path / "rows.csv", ["text", "label"], rows)), "training.epochs": 1}
    tokenizer = zoo.load(zoo.train("tiny-recurrent", tmp_path / "run", set=settings)).tokenizer
    assert [tokenizer.tokens[token] for token in tokenizer.encode(["wkwk dapurnya"])[0]] == ["wkwk", "dapur", "##nya"]
