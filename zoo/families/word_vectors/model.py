"""Word vectors as gensim's KeyedVectors: building them, nearest neighbours, and pooled sentence vectors."""

from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from functools import cache

import numpy as np
from gensim.models import KeyedVectors
from gensim.models.fasttext import FastTextKeyedVectors

from zoo.data.words import legacy_split_words, segment, smooth_inverse_frequency, splitter, splitting_language
from zoo.errors import ZooError
from zoo.families.word_vectors.addresses import without_addresses
from zoo.texts import text_chunks


def keyed_vectors(
    words: Sequence[str], vectors: np.ndarray, counts: np.ndarray | None = None, empty: KeyedVectors | None = None
) -> KeyedVectors:
    """Wrap `vectors` as KeyedVectors, without a copy. `empty` is a model of another class to fill."""
    # gensim would save such a word without complaint, and then read back another.
    if len(set(words)) != len(words) or " ".join(words).split() != list(words):
        raise ZooError("The vocabulary has a word twice, or one with white space in it.")
    if vectors.ndim != 2 or len(vectors) != len(words) or (counts is not None and counts.shape != (len(words),)):
        raise ZooError(f"The weights have shape {vectors.shape}, which does not fit {len(words)} words.")
    model = KeyedVectors(vectors.shape[1]) if empty is None else empty
    model.vectors, model.index_to_key = vectors, list(words)
    model.key_to_index = {word: index for index, word in enumerate(words)}
    model.next_index = len(words)
    if counts is not None:
        model.expandos["count"] = counts.astype(np.int64)
    return model


def split_text(model: KeyedVectors, text: str) -> list[str]:
    """The words of a text, in the form that the model's vocabulary has them."""
    split, rows = splitter(splitting_language(model)), model.key_to_index
    if isinstance(model, FastTextKeyedVectors):
        # Every piece of a link would get a vector.
        text = without_addresses(text)
    if hasattr(model, "splitting_language"):
        return split(text) if model.splitting_language is None else list(segment(split(text), rows))
    # An export does not say how its text was split, and an older one knows only the legacy splitter's words.
    words = []
    for typed in text.split():
        found = split(typed)
        words += found if all(word in rows for word in found) else legacy_split_words(typed)
    return words


def _readable_words(model: KeyedVectors, text: str) -> dict[str, int]:
    """The text's words that get a vector, and how often each occurs. Their order does not depend on the text's."""
    counts = Counter(split_text(model, text))
    words = sorted(filter(model.__contains__, counts), key=lambda word: (model.key_to_index.get(word, -1), word))
    return {word: counts[word] for word in words}


def nearest(model: KeyedVectors, text: str, count: int) -> list[tuple[str, float]]:
    """The neighbours of the mean of the text's words."""
    if not (given := _readable_words(model, text)):
        return []
    # gensim takes quadratic time over a list of words, so it gets their mean instead.
    mean = model.get_mean_vector(list(given), np.array(list(given.values()), np.float32), post_normalize=True)
    return [pair for pair in model.most_similar([mean], topn=count + len(given)) if pair[0] not in given][:count]


def sentence_vectors(model: KeyedVectors, texts: str | Iterable[str], pooling: str, weighting: str) -> np.ndarray:
    if not isinstance(model, KeyedVectors):
        raise ZooError(f"Give word vectors, as zoo.load('malay2vec') returns them, not {type(model).__name__}.")
    if pooling not in ("mean", "sum"):
        raise ZooError(f"'pooling' must be 'mean' or 'sum', not {pooling!r}.")
    if weighting not in ("equal", "rarity"):
        raise ZooError(f"'weighting' must be 'equal' or 'rarity', not {weighting!r}.")
    weight_of = _rarity(model) if weighting == "rarity" else lambda word: 1.0
    blocks = [np.zeros((0, model.vector_size), np.float32)]
    for chunk in text_chunks(texts):
        # An unseen word takes far longer than a known one.
        vector_of, weight = cache(model.get_vector), cache(weight_of)
        blocks.append(np.zeros((len(chunk), model.vector_size), np.float32))
        for row, text in zip(blocks[-1], chunk, strict=True):
            words = _readable_words(model, text)
            weights = np.array([count * weight(word) for word, count in words.items()])
            total = weights @ np.array(list(map(vector_of, words))).reshape(-1, model.vector_size)
            row[:] = total / weights.sum() if words and pooling == "mean" else total
    vectors = np.concatenate(blocks)
    return vectors[0] if isinstance(texts, str) else vectors


def _rarity(model: KeyedVectors) -> Callable[[str], float]:
    """Each word's smooth inverse frequency, from 1 for an unseen word down to nearly 0."""
    ranks = np.arange(1, len(model) + 1)
    counts = model.expandos.get("count")
    # A word2vec file has no counts, and gensim makes up descending ones. Zipf's law gives better ones from the order.
    if counts is None or len(counts) != len(model) or np.array_equal(counts, ranks[::-1]):
        counts = 1 / ranks
    total, respeller = max(float(counts.sum()), 1), getattr(model, "respeller", None)

    def weight(word: str) -> float:
        row = model.key_to_index.get(word)
        # A new spelling of a common word is not a rare word.
        frequency = counts[row] / total if row is not None else respeller.meant_frequency(word) if respeller else 0
        return float(smooth_inverse_frequency(frequency))

    return weight


def unit_rows(vectors: np.ndarray) -> np.ndarray:
    unit: np.ndarray = vectors / np.maximum(np.linalg.norm(vectors, axis=1, keepdims=True), 1e-12)
    return unit.astype(np.float32)
