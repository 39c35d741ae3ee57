"""Choosing thresholds on validation data."""

import numpy as np

from zoo.metrics.classification import f1

THRESHOLDS = np.linspace(0.02, 0.98, 97)


def f1_by_threshold(chosen: np.ndarray, truth: np.ndarray) -> np.ndarray:
    """`chosen` is Boolean, [thresholds, texts]. Where `truth` holds probabilities, this is the F1 that they expect."""
    return f1(chosen @ truth.astype(float), chosen.sum(axis=1), truth.sum())


def best_threshold(scores: np.ndarray) -> float:
    """The middle one of those whose score is about the best."""
    return round(float(np.median(THRESHOLDS[scores >= scores.max() - 1e-3])), 3)
