"""The few functions of `scipy.special` that running a model needs. SciPy would be half of a small deployment."""

import numpy as np

# So many values stay in a processor's cache from one operation to the next.
CACHED_VALUES = 2**16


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


def log_softmax_at(logits: np.ndarray, targets: np.ndarray) -> np.ndarray:
    """The log softmax of `logits` [..., classes] at `targets` [...], several times sooner than all of it."""
    rows, wanted = logits.reshape(-1, logits.shape[-1]), targets.ravel()
    found, size = np.empty(len(rows), logits.dtype), max(1, CACHED_VALUES // logits.shape[-1])
    for start in range(0, len(rows), size):
        block = slice(start, start + size)
        shifted = rows[block] - rows[block].max(axis=1, keepdims=True)
        found[block] = shifted[np.arange(len(shifted)), wanted[block]]
        found[block] -= np.log(np.exp(shifted, out=shifted).sum(axis=1))
    return found.reshape(targets.shape)
