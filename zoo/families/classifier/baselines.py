"""TF-IDF with logistic regression, as the baselines that a multi-head classifier's card compares it with."""

from collections.abc import Callable, Sequence
from functools import partial

import numpy as np
from sklearn.metrics import roc_auc_score

from zoo.errors import ZooError
from zoo.families.classifier.calibration import choose_thresholds
from zoo.families.classifier.config import MultiHeadConfig
from zoo.families.classifier.data import Dataset
from zoo.families.classifier.linear import LinearModel
from zoo.families.classifier.linear_training import character_model, fit_regression, train_linear
from zoo.families.classifier.model import Classifier, probabilities
from zoo.families.classifier.multisource import MultiSourceDataset

# Weighing every row less is the same as raising the L2 penalty.
ROW_WEIGHTS = 0.1, 0.3, 1.0


class TfIdfClassifier(Classifier):
    """The linear model alone, with thresholds chosen on validation rows. It is never saved."""

    detects = True

    def __init__(self, linear: LinearModel, dataset: Dataset) -> None:
        self._linear = linear
        texts, truth = dataset.splits["validation"]
        scores = probabilities(linear.logits(texts), dataset.multi_label)
        super().__init__(dataset.labels, dataset.multi_label, choose_thresholds(scores, dataset.multi_label, truth))

    def _probabilities(self, texts: list[str]) -> np.ndarray:
        return probabilities(self._linear.logits(texts), self.multi_label)


def baselines_of(config: MultiHeadConfig, rows: MultiSourceDataset) -> dict[str, Callable[[], object]]:
    """By title, a function that trains each baseline."""
    baselines: dict[str, Callable[[], object]] = {}
    if config.studies.baseline:
        baselines["TF-IDF"] = partial(_words_and_characters, rows, config.languages[0])
    for title, sources in (config.studies.character_baselines or {}).items():
        baselines[title] = partial(_characters, rows, sources, config.languages[0])
    return baselines


def _words_and_characters(rows: MultiSourceDataset, language: str) -> TfIdfClassifier:
    dataset = rows.pooled()
    linear = train_linear(*dataset.splits["train"], dataset.multi_label, language=language, min_rows=1)
    return TfIdfClassifier(linear, dataset)


def _characters(rows: MultiSourceDataset, sources: Sequence[str], language: str) -> TfIdfClassifier:
    """Character n-grams alone, with the penalty that gives the best AUC on validation rows."""
    dataset = rows.pooled(sources)
    (texts, targets), (held_texts, truth) = dataset.splits["train"], dataset.splits["validation"]
    sought = slice(0 if dataset.multi_label else 1, None)
    if not texts or len(np.unique(truth[:, sought])) < 2:
        raise ZooError("A baseline's sources need training rows, and validation rows of two labels. Name more of them.")
    unfitted, features = character_model(texts, len(dataset.labels), language, min_rows=1)

    def fitted(weight: float) -> LinearModel:
        return unfitted.with_weights(
            *fit_regression(features, targets, dataset.multi_label, np.full(len(texts), weight))
        )

    def validation_auc(linear: LinearModel) -> float:
        scores = probabilities(linear.logits(held_texts), dataset.multi_label)
        return float(roc_auc_score(truth[:, sought].ravel(), scores[:, sought].ravel()))

    return TfIdfClassifier(max(map(fitted, ROW_WEIGHTS), key=validation_auc), dataset)
