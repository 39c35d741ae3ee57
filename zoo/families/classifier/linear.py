"""The linear model: a weight for each hashed n-gram, on its TF-IDF. Predicting needs neither SciPy nor scikit-learn."""

import itertools
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from zoo.artifacts.weights import load_weights
from zoo.batching import windows
from zoo.errors import ZooError
from zoo.families.classifier.config import NgramMetadata, WordSplitting
from zoo.families.classifier.ngrams import analyzers, count
from zoo.texts import chunks

LINEAR_WEIGHTS = "linear.safetensors"
KINDS = ("words", "characters", "vectors")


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

    def with_weights(self, weights: np.ndarray, bias: np.ndarray | float = 0.0) -> "LinearModel":
        """The same features under other `weights` [features, outputs]."""
        arrays = {"weights": weights.astype(np.float32), "bias": np.full(weights.shape[1], bias, np.float32)}
        return LinearModel(self.arrays | arrays, self.splitting)

    def logits(self, texts: Sequence[str]) -> np.ndarray:
        logits, first = np.tile(self.arrays["bias"].astype(np.float64), (len(texts), 1)), 0
        for kind, analyzer in analyzers(self.splitting).items():
            hashes, idf = self.arrays[f"{kind}.hashes"], self.arrays[f"{kind}.rarity"]
            if not len(hashes):
                continue
            rows, columns, values = count(texts, analyzer, hashes).tf_idf(idf)
            starts = np.searchsorted(rows, np.arange(len(texts) + 1)).tolist()
            weights, first = self.arrays["weights"][first : first + len(hashes)], first + len(hashes)
            for row, (start, stop) in enumerate(itertools.pairwise(starts)):
                if start < stop:
                    logits[row] += values[start:stop] @ weights.take(columns[start:stop], axis=0)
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
