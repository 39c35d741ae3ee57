"""TF-IDF with logistic regression. Its n-grams are stored as hashes, so the artifact holds none of the text."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.feature_extraction.text import HashingVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.preprocessing import normalize

from zoo.errors import ZooError

LINEAR_WEIGHTS = "linear.safetensors"
BUCKETS, MAX_FEATURES = 2**24, 100_000
INVERSE_PENALTY = 10.0
KINDS: dict[str, dict[str, Any]] = {
    "words": {"analyzer": "word", "ngram_range": (1, 2)},
    "characters": {"analyzer": "char_wb", "ngram_range": (2, 5)},
}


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
            raise ZooError("The manifest does not describe the weights of the n-gram model.")
        return cls(arrays)

    @classmethod
    def train(cls, texts: Sequence[str], targets: np.ndarray, multi_label: bool) -> "Linear":
        arrays = {}
        for kind in KINDS:
            hashes, documents = np.unique(_count(texts, kind).indices, return_counts=True)
            kept = np.sort(np.argsort(-documents, kind="stable")[:MAX_FEATURES])
            arrays[f"{kind}.hashes"] = hashes[kept].astype(np.int32)
            arrays[f"{kind}.rarity"] = (np.log((1 + len(texts)) / (1 + documents[kept])) + 1).astype(np.float32)
        features = cls(arrays).features(texts)
        if multi_label:
            fitted = [_regress(features, column) for column in targets.T]
            weights = np.hstack([weights[:, 1:] - weights[:, :1] for weights, _ in fitted])
            bias = np.array([bias[1] - bias[0] for _, bias in fitted])
        else:
            weights, bias = _regress(features, targets.argmax(axis=1))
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


def _regress(features: Any, classes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Weights [features, classes] and a bias for each class."""
    if classes.min() == classes.max():
        # A label that every row has.
        return np.zeros((features.shape[1], 2)), np.array([0.0, 1.0])
    model = LogisticRegression(C=INVERSE_PENALTY, class_weight="balanced", max_iter=500).fit(features, classes)
    if len(model.classes_) == 2:
        return model.coef_.T * [-0.5, 0.5], model.intercept_ * [-0.5, 0.5]
    return model.coef_.T, model.intercept_
