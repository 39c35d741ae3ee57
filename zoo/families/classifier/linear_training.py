"""Training the linear model: logistic regression on TF-IDF of word and character n-grams, and on word vectors.

The vectors are weighted by smooth inverse frequency (Arora, Liang and Ma 2017). Anyone can hash a guess, so it learns
only from the features that several rows share.
"""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
from scipy import sparse
from sklearn.linear_model import LogisticRegression
from sklearn.preprocessing import normalize

from zoo.data.words import smooth_inverse_frequency, splitting_language
from zoo.families.classifier.config import MIN_SHARED_ROWS, WordSplitting
from zoo.families.classifier.linear import KINDS, LinearModel
from zoo.families.classifier.ngrams import BUCKETS, Analyzer, Counts, analyzers, buckets, count
from zoo.families.classifier.privacy import DistinctRows

if TYPE_CHECKING:
    from zoo.families.classifier.data import Dataset

MAX_FEATURES = 100_000
# The solver holds about ten copies of the weights, so with many labels each kind of n-gram keeps fewer features.
MAX_WEIGHTS = 4_000_000
INVERSE_PENALTY = 10.0


def train_linear(
    texts: Sequence[str],
    targets: np.ndarray,
    multi_label: bool,
    vectors: Any = None,
    language: str = "und",
    min_rows: int = MIN_SHARED_ROWS,
    row_weights: Sequence[np.ndarray] = (),
) -> LinearModel:
    """`vectors` are gensim's KeyedVectors. They give a weight also to words that `texts` do not have.

    Each of the `row_weights` gives a regression of its own on the same features, with the outputs side by side.
    """
    splitting = WordSplitting(ngrams=language, vectors=None if vectors is None else splitting_language(vectors))
    by_kind, distinct = analyzers(splitting), DistinctRows(texts, min_rows)
    arrays, blocks = {}, []
    for kind in ("words", "characters"):
        hashes, idf, block = _select(texts, by_kind[kind], distinct, targets.shape[1])
        arrays[f"{kind}.hashes"], arrays[f"{kind}.rarity"] = hashes, idf
        blocks.append(block)
    ngrams = sum(block.shape[1] for block in blocks)

    arrays["vectors.hashes"], arrays["vectors.rarity"], table = _vocabulary(vectors)
    if len(table):
        counts = count(texts, by_kind["vectors"], arrays["vectors.hashes"])
        # The weights are a sum of the training words' vectors, from which a rare word could be picked out.
        shared = distinct.shared_columns(_matrix(counts, len(texts), len(table)))
        weighted = counts.only(shared).tf_idf(arrays["vectors.rarity"][shared])
        blocks.append(sparse.csr_matrix(_matrix(weighted, len(texts), len(shared)) @ table[shared]))
    features = sparse.hstack(blocks, "csr")
    fits = [fit_regression(features[own > 0], targets[own > 0], multi_label, own[own > 0]) for own in row_weights]
    weights, bias = map(np.hstack, zip(*fits or [fit_regression(features, targets, multi_label)], strict=True))
    # A sum of vectors is linear in its words, so the vectors fold into the weights and need not be saved.
    weights = np.vstack([weights[:ngrams], table @ weights[ngrams:]], dtype=np.float32)
    return LinearModel(arrays | {"weights": weights, "bias": bias}, splitting)


def character_model(texts: Sequence[str], labels: int, language: str, min_rows: int) -> tuple[LinearModel, Any]:
    """A model of character n-grams alone that is still to get its weights, and the features of `texts`."""
    splitting = WordSplitting(ngrams=language, vectors=None)
    hashes, idf, features = _select(texts, analyzers(splitting)["characters"], DistinctRows(texts, min_rows), labels)
    unused = {f"{kind}.{name}": array[:0] for kind in KINDS for name, array in (("hashes", hashes), ("rarity", idf))}
    model = LinearModel(unused | {"characters.hashes": hashes, "characters.rarity": idf}, splitting)
    return model, features.astype(np.float32)


def fit_with_validation(
    dataset: "Dataset", language: str, min_rows: int, vectors: Any = None
) -> tuple[LinearModel, np.ndarray]:
    """The model, which has learned from the validation rows too, and their logits from one that has not."""
    training, validation = dataset.splits["train"], dataset.splits["validation"]
    settings = dataset.multi_label, vectors, language, min_rows
    logits = train_linear(training.texts, training.targets, *settings).logits(validation.texts)
    texts, targets = training.texts + validation.texts, np.vstack([training.targets, validation.targets])
    return train_linear(texts, targets, *settings), logits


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
    counts = count(texts, analyzer)
    hashes = distinct.shared_columns(_matrix(counts, len(texts), BUCKETS))
    counts = counts.only(hashes)
    documents = np.bincount(counts.columns, minlength=len(hashes))
    kept = np.sort(np.argsort(-documents, kind="stable")[: min(MAX_FEATURES, MAX_WEIGHTS // labels)])
    idf = (np.log((1 + len(texts)) / (1 + documents[kept])) + 1).astype(np.float32)
    return hashes[kept].astype(np.int32), idf, _matrix(counts.only(kept).tf_idf(idf), len(texts), len(kept))


def _matrix(counts: Counts, rows: int, columns: int) -> Any:
    starts = np.searchsorted(counts.rows, np.arange(rows + 1))
    return sparse.csr_matrix((counts.values, counts.columns, starts), (rows, columns))


def _vocabulary(vectors: Any) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """For the words that have a vector: sorted hashes, smooth inverse frequencies, and unit vectors."""
    if vectors is None:
        return np.zeros(0, np.int32), np.zeros(0, np.float32), np.zeros((0, 0))
    hashes, rows = np.unique(buckets(vectors.index_to_key), return_index=True)
    counts = vectors.expandos["count"]
    idf = smooth_inverse_frequency(counts[rows] / counts.sum())
    return hashes.astype(np.int32), idf.astype(np.float32), normalize(vectors.vectors[rows])


def _regress(
    features: Any, classes: np.ndarray, labels: int, row_weights: np.ndarray | None
) -> tuple[np.ndarray, np.ndarray]:
    """Weights [features, labels] and a bias for each class. A class with no rows is never chosen."""
    present = np.unique(classes)
    weights, bias = np.zeros((features.shape[1], labels)), np.full(labels, -20.0)
    bias[present] = 0
    if len(present) > 1 and features.size:
        # L-BFGS would hold 25 copies of the weights.
        model = LogisticRegression(C=INVERSE_PENALTY, class_weight="balanced", solver="newton-cg")
        model.fit(features, classes, sample_weight=row_weights)
        sides = np.array([-0.5, 0.5]) if len(present) == 2 else 1
        weights[:, present], bias[present] = model.coef_.T * sides, model.intercept_ * sides
    return weights, bias
