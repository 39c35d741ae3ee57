"""The few functions of `scipy.special` that running a model needs. SciPy would be half of a small deployment."""

import numpy as np


def expit(logits: np.ndarray) -> np.ndarray:
    """The logistic sigmoid."""
    with np.errstate(over="ignore"):
        found: np.ndarray = 1 / (1 + np.exp(-logits))
    return found


def logit(probabilities: np.ndarray) -> np.ndarray:
    found: np.ndarray = np.log(probabilities / (1 - probabilities))
    return found


def softmax(logits: np.ndarray, axis: int = -1) -> np.ndarray:
    odds = np.exp(logits - logits.max(axis=axis, keepdims=True))
    found: np.ndarray = odds / odds.sum(axis=axis, keepdims=True)
    return found


def log_softmax(logits: np.ndarray, axis: int = -1) -> np.ndarray:
    shifted = logits - logits.max(axis=axis, keepdims=True)
    found: np.ndarray = shifted - np.log(np.exp(shifted).sum(axis=axis, keepdims=True))
    return found
