"""Nothing that only one or two rows have can be found in a classifier's files."""

import csv

import numpy as np
import pytest
from helpers import TOPICS, save

import zoo
from zoo.artifacts.weights import load_weights
from zoo.families.classifier.linear_training import train_linear
from zoo.families.classifier.privacy import DistinctRows

ROWS = list(csv.reader(TOPICS.read_text().splitlines()))[1:]
SECRET = "Quentin Wexford owes the clinic 4417 for his biopsy"
COPIES = [
    SECRET,
    SECRET.upper() + "!",
    f"Fwd: {SECRET}",
    f"{SECRET}, please chase",
    SECRET.replace("4417", "9056"),
    SECRET.replace("clinic", "clinc"),
]


def test_near_copies_count_as_one_row():
    texts = [*COPIES, "The clinic opens at nine", "Where is the nearest clinic", *(text for text, _ in ROWS)]
    shared = DistinctRows(texts, 3).shared(text.lower().split() for text in texts)
    assert shared & set(SECRET.lower().split()) == {"the", "clinic"}


def test_a_form_that_every_row_has_does_not_make_them_copies():
    footer = " This message was sent through the contact form of our shop. Do not reply to it; write to the help desk."
    texts = [text + footer for text, _ in ROWS]
    assert {"membaca", "menaiki", "dapur"} <= DistinctRows(texts, 3).shared(map(str.split, texts))


def test_the_linear_model_is_the_same_whichever_rare_word_a_row_has():
    vectors, labels = zoo.load("malay2vec"), sorted({label for _, label in ROWS})
    targets = np.array([[label == each for each in labels] for _, label in [*ROWS, *ROWS[:1] * 4]])

    def train(word):
        texts = [*(text for text, _ in ROWS), *(f"Ibu {word} di dapur{end}" for end in ("", "!", " 1", " 2"))]
        return train_linear(texts, targets, False, vectors).arrays

    # Two words that have a vector, and share no pair of letters with the other rows.
    known = " ".join(f" {text} " for text, _ in ROWS).lower()
    rare = (word for word in vectors.index_to_key if word.isascii() and word.isalpha() and len(word) == 3)
    apart = (word for word in rare if not any(f" {word} "[at : at + 2] in known for at in range(4)))
    first, second = train(next(apart)), train(next(apart))
    for name, array in first.items():
        np.testing.assert_array_equal(array, second[name])


@pytest.fixture
def rows(tmp_path):
    return save(tmp_path / "rows.csv", ["text", "label"], [*ROWS, *([copy, ROWS[0][1]] for copy in COPIES)])


@pytest.mark.parametrize("parent", ["language-model", "toxicity-en"])
def test_the_embedding_of_a_rare_token_does_not_move(tiny, tmp_path, rows, parent):
    settings = {"training.epochs": 1, "training.weight_decay": 0.0, "storage": "float32"}
    if parent == "language-model":
        parent, name, settings = tiny(parent), "encoder.embedding", settings | {"adapting.weight_decay": 0.0}
        encode = zoo.load(parent).tokenizer.encode
    else:
        name, tokenizer = "0.embedding", zoo.load(parent).tokenizer

        def encode(text):
            return tokenizer.encode([text])[0]

    folder = zoo.finetune(parent, rows, tmp_path / "out", set=settings)
    before = load_weights(zoo.download(parent, tmp_path / "parent") / "weights.safetensors")[name]
    moved = set(np.flatnonzero((load_weights(folder / "weights.safetensors")[name] != before).any(axis=1)))
    usual = {token for text, _ in ROWS for token in encode(text)}
    assert set(encode(SECRET)) - usual
    assert moved & usual
    assert not moved & {token for copy in COPIES for token in encode(copy)} - usual
    assert "fewer than 3 distinct training rows" in (folder / "README.md").read_text()


def test_no_file_of_a_recurrent_model_has_a_rare_word(tmp_path, rows):
    settings = {"data.rows.path": rows, "cleaning.disguises": True, "training.max_steps": 1}
    folder = zoo.train("tiny-recurrent", tmp_path / "out", set=settings)
    saved = b"".join(path.read_bytes().lower() for path in folder.iterdir() if path.is_file())
    assert b"membaca" in saved
    assert [word for word in (b"quentin", b"wexford", b"biopsy") if word in saved] == []
