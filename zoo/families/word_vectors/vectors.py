"""gensim's KeyedVectors: building, exporting and summing them. Nothing here imports torch."""

from collections.abc import Iterable, Sequence
from pathlib import Path

import numpy as np
from gensim.models import KeyedVectors

from zoo.data.words import split_words
from zoo.errors import ZooError
from zoo.texts import text_chunks

WORDS = "words.json"
FORMATS = {"word2vec": False, "word2vec-binary": True}


def keyed_vectors(words: Sequence[str], vectors: np.ndarray, counts: np.ndarray | None = None) -> KeyedVectors:
    """Stand KeyedVectors on `vectors`, without a copy."""
    # gensim would save such a word without complaint, and then read back another.
    if len(set(words)) != len(words) or " ".join(words).split() != list(words):
        raise ZooError("The vocabulary has a word twice, or one with white space in it.")
    if vectors.ndim != 2 or len(vectors) != len(words) or (counts is not None and counts.shape != (len(words),)):
        raise ZooError(f"The weights have shape {vectors.shape}, which does not fit {len(words)} words.")
    model = KeyedVectors(vectors.shape[1])
    model.vectors, model.index_to_key = vectors, list(words)
    model.key_to_index = {word: index for index, word in enumerate(words)}
    model.next_index = len(words)
    if counts is not None:
        model.expandos["count"] = counts.astype(np.int64)
    return model


def export(model: KeyedVectors, file_format: str, path: Path) -> None:
    if file_format not in FORMATS:
        raise ZooError(f"Word vectors export as {' or '.join(FORMATS)}, not '{file_format}'.")
    model.save_word2vec_format(str(path), binary=FORMATS[file_format])
    again = KeyedVectors.load_word2vec_format(str(path), binary=FORMATS[file_format])
    if again.index_to_key != model.index_to_key or not np.array_equal(again.vectors, model.vectors):
        raise ZooError("gensim read the export back changed, so it was not kept.")


def sentence_vectors(model: KeyedVectors, texts: str | Iterable[str], pooling: str) -> np.ndarray:
    if not isinstance(model, KeyedVectors):
        raise ZooError(f"Give word vectors, as zoo.load('malay2vec') returns them, not {type(model).__name__}.")
    if pooling not in ("mean", "sum"):
        raise ZooError(f"'pooling' must be 'mean' or 'sum', not {pooling!r}.")
    rows = []
    for chunk in text_chunks(texts):
        for text in chunk:
            known = [model.key_to_index[word] for word in split_words(text) if word in model.key_to_index]
            distinct, counts = np.unique(np.array(known, int), return_counts=True)
            total = counts @ model.vectors[distinct]
            rows.append((total / len(known) if known and pooling == "mean" else total).astype(np.float32))
    vectors = np.array(rows, np.float32).reshape(-1, model.vector_size)
    return vectors[0] if isinstance(texts, str) else vectors
