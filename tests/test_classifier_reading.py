"""How classifiers read long texts and other scripts."""

import csv
import itertools
import random
import subprocess
import sys
import tracemalloc

import numpy as np
import pytest
from helpers import TOPICS, save
from sklearn.feature_extraction.text import HashingVectorizer

import zoo
from zoo import ZooError
from zoo.families.classifier import ngrams
from zoo.families.classifier.config import WordSplitting
from zoo.families.classifier.linear_training import train_linear
from zoo.families.classifier.recurrent import tokenizer
from zoo.families.classifier.recurrent.config import Cleaning

ROWS = list(csv.reader(TOPICS.read_text().splitlines()))[1:]


def test_a_text_hashed_in_parts_has_the_counts_that_older_models_saw(monkeypatch):
    monkeypatch.setattr(ngrams, "PART_TERMS", 7)
    monkeypatch.setattr(ngrams, "HASHES_AT_ONCE", 20)
    texts = [
        "",
        "A",
        "İki Kanak-kanak, a  bc def\tghij बच्चे " * 3,
        "x_1 y",
        *("你好ab" * 8 + "c" * size for size in range(40)),
        "z" * 29,
    ]
    analyzers = ngrams.analyzers(WordSplitting(ngrams=None, vectors=None))
    for kind, analyzer, sizes in (("words", "word", (1, 2)), ("characters", "char_wb", (2, 5))):
        whole = HashingVectorizer(
            n_features=ngrams.BUCKETS, alternate_sign=False, norm=None, analyzer=analyzer, ngram_range=sizes
        )
        expected = whole.transform(texts).tocoo()
        assert np.array_equal(ngrams.count(texts, analyzers[kind]), [expected.row, expected.col, expected.data])


def test_a_text_tokenized_in_parts_has_the_same_tokens(tiny):
    model, text = zoo.load(tiny("classifier")), " ".join([text for text, _ in ROWS] * 120)
    assert len(text) > 400_000
    assert model._encode(text) == model._tokenizer.encode(text)


def test_tf_idf_keeps_marks_and_lower_cases_by_language():
    assert list(ngrams.analyzers(WordSplitting(ngrams="hi", vectors=None))["words"].terms("किताब")) == ["किताब"]
    texts = [f"{word} {other}" for word in ("ılık", "ilik") for other in ("su", "hava var", "bugün çok")]
    model = train_linear(texts, np.eye(2, dtype=bool).repeat(3, axis=0), False, language="tr")
    np.testing.assert_array_equal(model.logits(["ILIK", "İLİK"]), model.logits(["ılık", "ilik"]))


@pytest.mark.parametrize("parent", ["toxicity-en", "awd-lstm-en"])
def test_a_parent_that_cannot_read_the_rows_is_refused(tmp_path, parent):
    parts = itertools.product(["แมว", "ครู", "เด็ก", "หมอ"], ["กินข้าว", "อ่านหนังสือ"], ["ที่ตลาด", "ตอนเช้า", "ทุกวัน"])
    path = save(tmp_path / "rows.csv", ["text", "label"], [["".join(each), each[1]] for each in parts])
    with pytest.raises(ZooError, match=f"{parent} cannot read these rows.*start from awd-lstm-th"):
        zoo.finetune(parent, path, tmp_path / "out")


def test_a_topic_model_from_a_toxicity_model_judges_the_whole_text(tmp_path):
    labels = sorted({label for _, label in ROWS})
    model = zoo.load(zoo.finetune("toxicity-en", TOPICS, tmp_path / "out", set={"training.epochs": 4}))
    of = {label: [text for text, own in ROWS if own == label] for label in labels}
    for most, other in itertools.permutations(labels, 2):
        assert model.predict(" ".join([*of[most][:20], of[other][0]])).label == most


def test_a_moderation_model_from_a_toxicity_model_finds_one_sentence(tmp_path):
    things = ["report", "patch", "photo", "recipe", "review", "map", "essay", "video"]
    polite = [
        f"{start} {thing}." for start in ("Thanks for the", "I enjoyed your", "Please send the") for thing in things
    ]
    rude = [f"Your {thing} is trash, you {name}." for name in ("idiot", "stupid moron", "loser") for thing in things]
    rows = [*([text, "b"] for text in polite), *([text, "a"] for text in rude)]
    path = save(tmp_path / "rows.csv", ["text", "label"], rows)
    model = zoo.load(zoo.finetune("toxicity-en", path, tmp_path / "out", set={"training.epochs": 2}))
    texts = [" ".join(polite), " ".join([*polite[:10], "Shut up, you stupid idiot.", *polite[10:]])]
    assert [each.label for each in model.predict(texts)] == ["b", "a"]


@pytest.mark.parametrize("settings", [{}, {"disguises": True, "links": True}])
def test_a_text_cleaned_in_parts_has_the_same_words(monkeypatch, settings):
    pieces = ["i d i o t", "a b", "c", "I.D.I.O.T", "http://a.bc", "www.de", "ΟΔΟΣ", "\ufdfa", "İx", "e\u0301\u0323"]
    pieces += ["\u1100\u1161\u11a8", "\uff76\uff9e", "won\u2019t", "ｉｄ", "\u200b", "good", "1d10t", ". ", *" " * 8]
    text = "".join(random.Random(0).choices(pieces, k=5000))
    cleaner = tokenizer.Cleaner(Cleaning(**settings), ["idiot", "good", "abc", "ab"])
    whole = cleaner(text)
    for length in (1, 7, 30):
        monkeypatch.setattr(tokenizer, "PART_LENGTH", length)
        assert cleaner(text) == whole


def test_a_text_that_normalising_expands_is_tokenized_in_little_memory(monkeypatch):
    monkeypatch.setattr(tokenizer, "PART_LENGTH", 256)
    encode = zoo.load("toxicity-en", "cpu").tokenizer.encode
    once, twice = encode(["\ufdfa", "\ufdfa" * 2])
    tracemalloc.start()
    (ids,) = encode(["\ufdfa" * 20_000])
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert len(ids) == len(once) + 19_999 * (len(twice) - len(once))
    assert peak < 3 * len(ids) + 500_000


def test_only_a_network_or_its_training_imports_torch():
    modules = [f"zoo.families.classifier.{name}" for name in ("model", "calibration", "ulmfit.model", "hub")]
    modules += [f"zoo.families.classifier.{name}.tokenizer" for name in ("recurrent", "encoder")]
    code = f"import sys, {', '.join(modules)}; print('torch' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout == "False\n"
