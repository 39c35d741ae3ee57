"""Logistic regression on TF-IDF of word and character n-grams, and on word vectors.

The vectors are weighted by smooth inverse frequency (Arora, Liang and Ma 2017), and n-grams are stored by feature
hashing (Weinberger et al. 2009). Anyone can hash a guess, so it learns only from those that several rows share.
"""

import itertools
import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from scipy import sparse
from sklearn.feature_extraction import FeatureHasher
from sklearn.linear_model import LogisticRegression
from sklearn.preprocessing import normalize

from zoo.artifacts.weights import load_weights
from zoo.batching import windows
from zoo.data.words import all_words, lower_case, smooth_inverse_frequency, spelling, splitter, splitting_language
from zoo.errors import ZooError
from zoo.families.classifier.config import MIN_SHARED_ROWS, NgramMetadata, WordSplitting
from zoo.families.classifier.privacy import DistinctRows
from zoo.texts import chunks

if TYPE_CHECKING:
    from zoo.families.classifier.data import Dataset

LINEAR_WEIGHTS = "linear.safetensors"
KINDS = ("words", "characters", "vectors")
BUCKETS, MAX_FEATURES = 2**24, 100_000
# The solver holds about ten copies of the weights, so with many labels each kind of n-gram keeps fewer features.
MAX_WEIGHTS = 4_000_000
INVERSE_PENALTY = 10.0
PART_NGRAMS, PARTS_AT_ONCE = 4096, 256
LEGACY_WORD = re.compile(r"\b\w\w+\b")
HASHER = FeatureHasher(BUCKETS, input_type="string", alternate_sign=False)

Analyzer = Callable[[str], Iterable[str]]


class LinearModel:
    """`arrays` has each kind's sorted `hashes` and idf (saved as `rarity`), then `weights` and `bias`."""

    def __init__(self, arrays: Mapping[str, np.ndarray], splitting: WordSplitting) -> None:
        self.arrays, self.splitting = dict(arrays), splitting

    @classmethod
    def restore(cls, arrays: Mapping[str, np.ndarray], labels: int, splitting: WordSplitting) -> "LinearModel":
        sizes = {kind: np.size(arrays.get(f"{kind}.hashes", ())) for kind in KINDS}
        shapes = {f"{kind}.{name}": (size,) for kind, size in sizes.items() for name in ("hashes", "rarity")}
        if {name: array.shape for name, array in arrays.items()} != shapes | {
            "weights": (sum(sizes.values()), labels),
            "bias": (labels,),
        }:
            raise ZooError("The manifest does not describe the weights of the linear model.")
        return cls(arrays, splitting)

    @classmethod
    def train(
        cls,
        texts: Sequence[str],
        targets: np.ndarray,
        multi_label: bool,
        vectors: Any = None,
        language: str = "und",
        min_rows: int = MIN_SHARED_ROWS,
        row_weights: Sequence[np.ndarray] = (),
    ) -> "LinearModel":
        """`vectors` are gensim's KeyedVectors. They give a weight also to words that `texts` do not have.

        Each of the `row_weights` gives a regression of its own on the same features, with the outputs side by side.
        """
        splitting = WordSplitting(ngrams=language, vectors=None if vectors is None else splitting_language(vectors))
        analyzers, distinct = _analyzers(splitting), DistinctRows(texts, min_rows)
        arrays, blocks = {}, []
        for kind in ("words", "characters"):
            hashes, idf, block = _select(texts, analyzers[kind], distinct, targets.shape[1])
            arrays[f"{kind}.hashes"], arrays[f"{kind}.rarity"] = hashes, idf
            blocks.append(block)
        ngrams = sum(block.shape[1] for block in blocks)

        arrays["vectors.hashes"], arrays["vectors.rarity"], table = _vocabulary(vectors)
        if len(table):
            counts = _count(texts, analyzers["vectors"], arrays["vectors.hashes"])
            # The weights are a sum of the training words' vectors, from which a rare word could be picked out.
            shared = distinct.shared_columns(counts)
            summed = _weighted(counts[:, shared], arrays["vectors.rarity"][shared]) @ table[shared]
            blocks.append(sparse.csr_matrix(summed))
        features = sparse.hstack(blocks, "csr")
        fits = [fit_regression(features[own > 0], targets[own > 0], multi_label, own[own > 0]) for own in row_weights]
        weights, bias = map(np.hstack, zip(*fits or [fit_regression(features, targets, multi_label)], strict=True))
        # A sum of vectors is linear in its words, so the vectors fold into the weights and need not be saved.
        weights = np.vstack([weights[:ngrams], table @ weights[ngrams:]], dtype=np.float32)
        return cls(arrays | {"weights": weights, "bias": bias}, splitting)

    @classmethod
    def of_characters(
        cls, texts: Sequence[str], labels: int, language: str, min_rows: int
    ) -> tuple["LinearModel", Any]:
        """A model of character n-grams alone that is still to get its weights, and the features of `texts`."""
        splitting = WordSplitting(ngrams=language, vectors=None)
        hashes, idf, features = _select(
            texts, _analyzers(splitting)["characters"], DistinctRows(texts, min_rows), labels
        )
        unused = {
            f"{kind}.{name}": array[:0] for kind in KINDS for name, array in (("hashes", hashes), ("rarity", idf))
        }
        model = cls(unused | {"characters.hashes": hashes, "characters.rarity": idf}, splitting)
        return model, features.astype(np.float32)

    def with_weights(self, weights: np.ndarray, bias: np.ndarray | float = 0.0) -> "LinearModel":
        """The same features under other `weights` [features, outputs]."""
        arrays = {"weights": weights.astype(np.float32), "bias": np.full(weights.shape[1], bias, np.float32)}
        return LinearModel(self.arrays | arrays, self.splitting)

    def logits(self, texts: Sequence[str]) -> np.ndarray:
        blocks = [
            _weighted(_count(texts, analyzer, self.arrays[f"{kind}.hashes"]), self.arrays[f"{kind}.rarity"])
            for kind, analyzer in _analyzers(self.splitting).items()
        ]
        features = sparse.hstack(blocks, "csr")
        # Only the rows in use, since the product would copy all the weights to double precision.
        used = np.unique(features.indices)
        logits: np.ndarray = features[:, used] @ self.arrays["weights"][used] + self.arrays["bias"]
        return logits


class NgramScorer(NamedTuple):
    """The linear model's part in a windowed classifier.

    With a `window`, a text of more characters gets the highest logits of its parts, so that what one part holds is not
    watered down by the others.
    """

    model: LinearModel
    window: int | None

    @classmethod
    def load(cls, path: Path, outputs: int, learned: NgramMetadata) -> "NgramScorer":
        return cls(LinearModel.restore(load_weights(path), outputs, learned.splitting), learned.window)

    def logits(self, texts: Sequence[str]) -> np.ndarray:
        if self.window is None:
            return self.model.logits(texts)
        highest = np.full((len(texts), len(self.model.arrays["bias"])), -np.inf)
        parts = (
            (row, text[span[0] : span[-1] + 1])
            for row, text in enumerate(texts)
            for span in windows(range(len(text)), self.window)
        )
        for block in chunks(parts):
            np.maximum.at(highest, [row for row, _ in block], self.model.logits([part for _, part in block]))
        return highest


def fit_with_validation(
    dataset: "Dataset", language: str, min_rows: int, vectors: Any = None
) -> tuple[LinearModel, np.ndarray]:
    """The model, which has learned from the validation rows too, and their logits from one that has not."""
    training, validation = dataset.splits["train"], dataset.splits["validation"]
    settings = dataset.multi_label, vectors, language, min_rows
    logits = LinearModel.train(training.texts, training.targets, *settings).logits(validation.texts)
    texts, targets = training.texts + validation.texts, np.vstack([training.targets, validation.targets])
    return LinearModel.train(texts, targets, *settings), logits


def fit_regression(
    features: Any, targets: np.ndarray, multi_label: bool, row_weights: np.ndarray | None = None
) -> tuple[np.ndarray, np.ndarray]:
    """Logistic regression with balanced classes: weights [features, labels], and a bias for each label."""
    if multi_label:
        weights, bias = np.zeros((features.shape[1], targets.shape[1])), np.zeros(targets.shape[1])
        for label, column in enumerate(targets.T):
            pair, offsets = _regress(features, column.astype(int), 2, row_weights)
            weights[:, label], bias[label] = pair[:, 1] - pair[:, 0], offsets[1] - offsets[0]
    else:
        weights, bias = _regress(features, targets.argmax(axis=1), targets.shape[1], row_weights)
    return weights.astype(np.float32), bias.astype(np.float32)


def _select(
    texts: Sequence[str], analyzer: Analyzer, distinct: DistinctRows, labels: int
) -> tuple[np.ndarray, np.ndarray, Any]:
    """The commonest n-grams that enough rows share: their sorted hashes, their idf, and the texts' TF-IDF."""
    counts = _count(texts, analyzer)
    hashes = distinct.shared_columns(counts)
    documents = _only(counts, hashes).getnnz(axis=0)
    kept = np.sort(np.argsort(-documents, kind="stable")[: min(MAX_FEATURES, MAX_WEIGHTS // labels)])
    idf = (np.log((1 + len(texts)) / (1 + documents[kept])) + 1).astype(np.float32)
    return hashes[kept].astype(np.int32), idf, _weighted(_only(counts, hashes[kept]), idf)


def _analyzers(splitting: WordSplitting) -> dict[str, Analyzer]:
    """scikit-learn's own analyzers would hold every n-gram of a text at once."""
    language = splitting.ngrams

    def words(text: str) -> Iterator[str]:
        found = LEGACY_WORD.findall(text.lower()) if language is None else all_words(text, language)
        return itertools.chain(found, map(" ".join, itertools.pairwise(found)))

    def characters(text: str) -> Iterator[str]:
        lowered = text.lower() if language is None else lower_case(spelling(text), language)
        padded = (f" {word} " for word in lowered.split())
        return (word[at : at + size] for word in padded for size in (2, 3, 4, 5) for at in range(len(word) - size + 1))

    return {"words": words, "characters": characters, "vectors": splitter(splitting.vectors)}


def _count(texts: Sequence[str], analyzer: Analyzer, hashes: np.ndarray | None = None) -> Any:
    """Counts [texts, buckets], or [texts, hashes] for those alone. A long text is hashed a part at a time."""
    shape = len(texts), BUCKETS if hashes is None else len(hashes)
    parts = ((row, part) for row, text in enumerate(texts) for part in chunks(analyzer(text), PART_NGRAMS))
    found = []
    for block in chunks(parts if shape[1] else (), PARTS_AT_ONCE):
        rows, ngrams = zip(*block, strict=True)
        counts = HASHER.transform(ngrams)
        counts = (counts if hashes is None else _only(counts, hashes)).tocoo()
        found.append((counts.data, np.array(rows, np.int32)[counts.row], counts.col))
    if not found:
        return sparse.csr_matrix(shape)
    values, owners, columns = map(np.concatenate, zip(*found, strict=True))
    return sparse.csr_matrix((values, (owners, columns)), shape)


def _only(counts: Any, hashes: np.ndarray) -> Any:
    """The columns that the sorted `hashes` name."""
    counts = counts.tocoo()
    columns = np.searchsorted(hashes, counts.col)
    known = np.append(hashes, np.int64(-1))[columns] == counts.col
    return sparse.csr_matrix((counts.data[known], (counts.row[known], columns[known])), (counts.shape[0], len(hashes)))


def _weighted(counts: Any, idf: np.ndarray) -> Any:
    counts.data = (1 + np.log(counts.data)) * idf[counts.indices]
    return normalize(counts) if counts.nnz else counts


def _vocabulary(vectors: Any) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """For the words that have a vector: sorted hashes, smooth inverse frequencies, and unit vectors."""
    if vectors is None:
        return np.zeros(0, np.int32), np.zeros(0, np.float32), np.zeros((0, 0))
    hashes, rows = np.unique(HASHER.transform([word] for word in vectors.index_to_key).indices, return_index=True)
    counts = vectors.expandos["count"]
    idf = smooth_inverse_frequency(counts[rows] / counts.sum())
    return hashes.astype(np.int32), idf.astype(np.float32), normalize(vectors.vectors[rows])


def _regress(
    features: Any, classes: np.ndarray, count: int, row_weights: np.ndarray | None
) -> tuple[np.ndarray, np.ndarray]:
    """Weights [features, count] and a bias for each class. A class with no rows is never chosen."""
    present = np.unique(classes)
    weights, bias = np.zeros((features.shape[1], count)), np.full(count, -20.0)
    bias[present] = 0
    if len(present) > 1 and features.size:
        # L-BFGS would hold 25 copies of the weights.
        model = LogisticRegression(C=INVERSE_PENALTY, class_weight="balanced", solver="newton-cg")
        model.fit(features, classes, sample_weight=row_weights)
        sides = np.array([-0.5, 0.5]) if len(present) == 2 else 1
        weights[:, present], bias[present] = model.coef_.T * sides, model.intercept_ * sides
    return weights, bias
