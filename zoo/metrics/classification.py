"""Scores for classifiers. `truth` and `chosen` are Boolean arrays [texts, labels]."""

from collections.abc import Callable

import numpy as np
from sklearn.metrics import roc_auc_score

from zoo.metrics.figures import SHARE_TOLERANCE, Figure, share, share_tolerance

RESAMPLES = 500


def f1(hits: np.ndarray, chosen: np.ndarray, true: np.ndarray) -> np.ndarray:
    """From counts, which may be expected ones."""
    scores: np.ndarray = 2 * hits / np.maximum(chosen + true, 1e-12)
    return scores


def figures(truth: np.ndarray, chosen: np.ndarray, probabilities: np.ndarray, multi_label: bool) -> dict[str, Figure]:
    counts = np.stack([truth & chosen, chosen, truth]).astype(np.float32)

    def macro(weights: np.ndarray) -> float:
        hits, predicted, true = weights @ counts
        return float(f1(hits, predicted, true)[predicted + true > 0].mean()) if (predicted + true).any() else 1.0

    # One row changing sides moves a rare label's F1 the most.
    rarest = max(1, int(truth.sum(axis=0)[truth.any(axis=0)].min(initial=len(truth))))
    found = {
        "accuracy": share(int((truth == chosen).all(axis=1).sum()), len(truth)),
        "macro_f1": _resampled(macro, len(truth), share_tolerance(rarest * truth.shape[1]) + 1 / len(truth)),
    }
    if multi_label:
        micro = _resampled(
            lambda weights: float(f1(*(weights @ counts).sum(axis=1))), len(truth), 2 * share_tolerance(len(truth))
        )
        return {"macro_f1": found["macro_f1"], "micro_f1": micro, "exact_match": found["accuracy"]}
    if truth.shape[1] == 2 and truth.any(axis=0).all():
        found["auc"] = Figure(float(roc_auc_score(truth[:, 1], probabilities[:, 1])), None, len(truth), SHARE_TOLERANCE)
    return found


def _resampled(score: Callable[[np.ndarray], float], count: int, tolerance: float) -> Figure:
    """`score` takes a weight for each text. The interval is a bootstrap over texts."""
    random = np.random.default_rng(0)
    draws = [
        score(np.bincount(random.integers(count, size=count), minlength=count).astype(np.float32))
        for _ in range(RESAMPLES)
    ]
    low, high = np.percentile(draws, [2.5, 97.5])
    return Figure(score(np.ones(count, np.float32)), (float(low), float(high)), count, tolerance)
