"""The classifier that `zoo.load` returns."""

from collections.abc import Iterable
from typing import NamedTuple, overload

import numpy as np

from zoo.data.labels import even_text
from zoo.data.tokenizers import Tokenizer
from zoo.families.classifier.blending import probabilities
from zoo.families.classifier.config import Learned
from zoo.families.classifier.linear import Linear
from zoo.families.classifier.network import Network
from zoo.texts import text_chunks


class Prediction(NamedTuple):
    """`labels` are all that apply and `label` the best of them, or None if a multi-label model finds none."""

    label: str | None
    labels: list[str]
    scores: dict[str, float]


class Classifier:
    def __init__(self, network: Network, linear: Linear, tokenizer: Tokenizer, learned: Learned) -> None:
        self._network, self._linear, self._tokenizer, self._blend = network, linear, tokenizer, learned.blend
        self.labels, self.multi_label = list(learned.labels), learned.multi_label
        self.thresholds = dict(zip(self.labels, learned.blend.thresholds, strict=False))

    def predict_proba(self, texts: str | Iterable[str]) -> np.ndarray:
        """Each label's probability: [labels] for one text, [texts, labels] for many."""
        blend, blocks = self._blend, [np.zeros((0, len(self.labels)))]
        for chunk in text_chunks(texts):
            even = list(map(even_text, chunk))
            logits = np.tile(blend.bias, (len(even), 1))
            if blend.network:
                logits += blend.network * self._network.read([self._tokenizer.encode(text) for text in even])
            if blend.linear:
                logits += blend.linear * self._linear.read(even)
            blocks.append(probabilities(logits, self.multi_label))
        found = np.concatenate(blocks)
        return found[0] if isinstance(texts, str) else found

    @overload
    def predict(self, texts: str) -> Prediction: ...  # type: ignore[overload-overlap]
    @overload
    def predict(self, texts: Iterable[str]) -> list[Prediction]: ...
    def predict(self, texts: str | Iterable[str]) -> Prediction | list[Prediction]:
        """The labels that apply at the stored thresholds, the likeliest first."""
        scores = np.atleast_2d(self.predict_proba(texts))
        predictions = []
        for row, chosen in zip(scores, self.decide(scores), strict=True):
            labels = [self.labels[index] for index in np.argsort(-row) if chosen[index]]
            predictions.append(
                Prediction(labels[0] if labels else None, labels, dict(zip(self.labels, row.tolist(), strict=True)))
            )
        return predictions[0] if isinstance(texts, str) else predictions

    def decide(self, scores: np.ndarray) -> np.ndarray:
        """Which labels apply, as Booleans of the shape of `scores` [texts, labels]."""
        margins = scores - (self._blend.thresholds or 0)
        chosen: np.ndarray = (
            margins >= 0 if self.multi_label else np.arange(len(self.labels)) == margins.argmax(axis=1)[:, None]
        )
        return chosen
