"""Blending a multi-head network with the linear model, so that it does no worse than TF-IDF on a user's rows."""

from typing import NamedTuple

import numpy as np

from zoo.errors import ZooError
from zoo.families.classifier.calibration import fit_blend, head_weights, platt_scaling
from zoo.families.classifier.config import NgramBlend, NgramMetadata
from zoo.families.classifier.linear import LinearModel, NgramScorer
from zoo.families.classifier.linear_training import train_linear
from zoo.families.classifier.multisource import MultiSourceDataset
from zoo.families.classifier.targets import TrainingArrays

# The usual weights of a network that is already calibrated, and of the linear model.
USUAL_WEIGHTS = 0.8, 1.0
# A window of n-grams is as long as all but the longest rows.
MIN_WINDOW, WINDOW_QUANTILE = 100, 0.95


class Blended(NamedTuple):
    """The model's logits are `scale` times the network's, plus `bias`, plus those of `ngrams`.

    `held_out` has the last of these for the validation rows, from a linear model that has not learned from them.
    """

    scale: float
    bias: np.ndarray
    ngrams: NgramScorer
    held_out: np.ndarray

    @property
    def metadata(self) -> NgramMetadata:
        return NgramMetadata(splitting=self.ngrams.model.splitting, window=self.ngrams.window)


def blend_with_ngrams(
    dataset: MultiSourceDataset,
    arrays: TrainingArrays,
    rows: np.ndarray,
    calibrates: np.ndarray,
    logits: np.ndarray,
    language: str,
    settings: NgramBlend,
    detects: bool,
) -> Blended:
    """`logits` are the network's for the validation `rows`, of which `calibrates` marks those to calibrate on.

    Of exclusive labels, the first has no logit.
    """
    texts, targets = np.array([row.example.text for row in dataset.rows], object), dataset.targets()
    folds, labelled = np.array([row.fold for row in dataset.rows]), np.array([row.labelled for row in dataset.rows])
    multi_label, identity = dataset.multi_label, np.eye(len(dataset.labels))
    # From a logit for each label to the network's outputs.
    to_outputs = identity if multi_label else identity[:, 1:] - identity[:, :1]
    window = max(MIN_WINDOW, int(np.quantile(list(map(len, texts)), WINDOW_QUANTILE))) if detects else None

    # [regressions, rows]
    row_weights = np.array(
        [[sources.get(row.source, 0.0) for row in dataset.rows] for sources in settings.regressions]
        or [[1.0] * len(texts)]
    )

    def train(allowed: np.ndarray) -> LinearModel:
        if not row_weights[:, allowed].any(axis=1).all():
            raise ZooError("The sources of 'blend' have no labelled rows to train on. Name others.")
        chosen = np.flatnonzero(allowed & row_weights.any(axis=0))
        own = texts[chosen].tolist()
        return train_linear(
            own, targets[chosen], multi_label, None, language, settings.min_rows, list(row_weights[:, chosen])
        )

    def as_outputs(model: LinearModel, mixes: np.ndarray) -> NgramScorer:
        """The network's outputs for each column of `mixes` [regressions, columns], side by side."""
        weights, bias = (model.arrays[name] @ np.kron(mixes, to_outputs) for name in ("weights", "bias"))
        return NgramScorer(model.with_weights(weights, bias), window)

    by_fold = {fold: train(labelled & (folds != fold)) for fold in np.unique(folds[rows])}

    def out_of_fold(mixes: np.ndarray) -> np.ndarray:
        found = np.zeros((len(rows), mixes.shape[1] * logits.shape[1]))
        for fold, model in by_fold.items():
            own = folds[rows] == fold
            found[own] = as_outputs(model, mixes).logits(texts[rows[own]].tolist())
        return found

    held_out = out_of_fold(np.eye(len(row_weights)))
    if settings.sources:
        parts = np.hstack([logits, held_out]).reshape(len(rows), -1, logits.shape[1])
        truth = arrays.truth[rows, -logits.shape[1] :]
        mix = head_weights(parts, truth, arrays.sources[rows], arrays.validation_weights[rows], multi_label)
        # Scored again, since the highest window of a sum is not the sum of the highest windows.
        merged = out_of_fold(mix[1:, None])
        scale, bias = platt_scaling((mix[0] * logits + merged)[calibrates], truth[calibrates], multi_label)
        return Blended(float(scale * mix[0]), bias, as_outputs(train(labelled), scale * mix[1:, None]), scale * merged)

    # Logit adjustment (Menon et al. 2021), without which a rare label may never be chosen. Thresholds do that job for
    # two labels or several a text.
    balance = np.zeros(logits.shape[1])
    if not multi_label and len(identity) > 2:
        balance = -np.log(np.maximum(1, targets[labelled].sum(axis=0))) @ to_outputs
    known, padding = labelled[rows], ((0, 0), (len(identity) - len(balance), 0))
    network, linear = (np.pad(part[known], padding) for part in (logits + balance, held_out))
    blend = fit_blend(network, linear, targets[rows[known]], multi_label, USUAL_WEIGHTS)
    bias = blend.network * balance + blend.bias @ to_outputs
    ngrams = as_outputs(train(labelled), np.array([[blend.linear]]))
    return Blended(blend.network, bias, ngrams, blend.linear * held_out)
