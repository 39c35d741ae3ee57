"""Logistic regression on TF-IDF and on word vectors.

Its n-grams are stored as hashes, so the artifact holds none of the text.
"""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.feature_extraction.text import HashingVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.preprocessing import normalize

from zoo.data.words import split_words
from zoo.errors import ZooError

LINEAR_WEIGHTS = "linear.safetensors"
BUCKETS, MAX_FEATURES = 2**24, 100_000
INVERSE_PENALTY = 10.0
KINDS: dict[str, dict[str, Any]] = {
    "words": {"analyzer": "word", "ngram_range": (1, 2)},
    "characters": {"analyzer": "char_wb", "ngram_range": (2, 5)},
    "vectors": {"analyzer": split_words},
}
# A word with this share of the vectors' training text counts half (Arora, Liang and Ma 2017).
COMMON_SHARE = 1e-3


class Linear:
    """`arrays` has each kind's sorted `hashes` and their `rarity`, and the regression's `weights` and `bias`."""

    def __init__(self, arrays: Mapping[str, np.ndarray]) -> None:
        self.arrays = dict(arrays)

    @classmethod
    def restore(cls, arrays: Mapping[str, np.ndarray], labels: int) -> "Linear":
        sizes = {kind: np.size(arrays.get(f"{kind}.hashes", ())) for kind in KINDS}
        shapes = {f"{kind}.{name}": (size,) for kind, size in sizes.items() for name in ("hashes", "rarity")}
        if {name: array.shape for name, array in arrays.items()} != shapes | {
            "weights": (sum(sizes.values()), labels),
            "bias": (labels,),
        }:
            raise ZooError("The manifest does not describe the weights of the linear model.")
        return cls(arrays)

    @classmethod
    def train(cls, texts: Sequence[str], targets: np.ndarray, multi_label: bool, vectors: Any = None) -> "Linear":
        """`vectors` are gensim's KeyedVectors. They give a weight also to words that `texts` do not have."""
        arrays = {}
        arrays["vectors.hashes"], arrays["vectors.rarity"], table = _vocabulary(vectors)
        for kind in ("words", "characters"):
            hashes, documents = np.unique(_count(texts, kind).indices, return_counts=True)
            kept = np.sort(np.argsort(-documents, kind="stable")[:MAX_FEATURES])
            arrays[f"{kind}.hashes"] = hashes[kept].astype(np.int32)
            arrays[f"{kind}.rarity"] = (np.log((1 + len(texts)) / (1 + documents[kept])) + 1).astype(np.float32)
        features = cls(arrays).features(texts)
        grams = features.shape[1] - len(table)
        features = sparse.hstack([features[:, :grams], sparse.csr_matrix(features[:, grams:] @ table)], "csr")
        if multi_label:
            fitted = [_regress(features, column) for column in targets.T]
            weights = np.hstack([weights[:, 1:] - weights[:, :1] for weights, _ in fitted])
            bias = np.array([bias[1] - bias[0] for _, bias in fitted])
        else:
            weights, bias = _regress(features, targets.argmax(axis=1))
        # A sum of vectors is linear in its words, so the vectors fold into the weights and need not be saved.
        weights = np.vstack([weights[:grams], table @ weights[grams:]])
        return cls(arrays | {"weights": weights.astype(np.float32), "bias": bias.astype(np.float32)})

    def features(self, texts: Sequence[str]) -> Any:
        blocks = []
        for kind in KINDS:
            hashes, counts = self.arrays[f"{kind}.hashes"], _count(texts, kind).tocoo()
            if len(hashes):
                columns = np.minimum(np.searchsorted(hashes, counts.col), len(hashes) - 1)
                known = hashes[columns] == counts.col
                values = (1 + np.log(counts.data[known])) * self.arrays[f"{kind}.rarity"][columns[known]]
                blocks.append(
                    normalize(
                        sparse.csr_matrix((values, (counts.row[known], columns[known])), (len(texts), len(hashes)))
                    )
                )
        return sparse.hstack(blocks, "csr")

    def read(self, texts: Sequence[str]) -> np.ndarray:
        logits: np.ndarray = self.features(texts) @ self.arrays["weights"] + self.arrays["bias"]
        return logits


def _count(texts: Sequence[str], kind: str) -> Any:
    return HashingVectorizer(n_features=BUCKETS, alternate_sign=False, norm=None, **KINDS[kind]).transform(texts)


def _vocabulary(vectors: Any) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The sorted hashes of the words that have a vector, their rarity, and their vectors at unit length."""
    if vectors is None:
        return np.zeros(0, np.int32), np.zeros(0, np.float32), np.zeros((0, 0))
    found = HashingVectorizer(n_features=BUCKETS, analyzer=lambda word: [word]).transform(vectors.index_to_key)
    hashes, rows = np.unique(found.indices, return_index=True)
    counts = vectors.expandos["count"]
    rarity = COMMON_SHARE / (COMMON_SHARE + counts[rows] / counts.sum())
    return hashes.astype(np.int32), rarity.astype(np.float32), normalize(vectors.vectors[rows])


def _regress(features: Any, classes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Weights [features, classes] and a bias for each class."""
    if classes.min() == classes.max():
        # A label that every row has.
        return np.zeros((features.shape[1], 2)), np.array([0.0, 1.0])
    model = LogisticRegression(C=INVERSE_PENALTY, class_weight="balanced", max_iter=500).fit(features, classes)
    if len(model.classes_) == 2:
        return model.coef_.T * [-0.5, 0.5], model.intercept_ * [-0.5, 0.5]
    return model.coef_.T, model.intercept_
