"""Weights in safetensors files, stored as float16, or as int8 or int4 with a scale for each row. Needs no torch."""

from collections.abc import Mapping
from pathlib import Path
from typing import Literal

import numpy as np
from safetensors import SafetensorError
from safetensors.numpy import load_file, save

from zoo.artifacts.migration import migrate_weights
from zoo.errors import ZooError

WEIGHTS = "weights.safetensors"
SCALE = ".scale"
Storage = Literal["float32", "float16", "int8"]
# Sixteen even levels fit normally distributed values best with this step, in standard deviations (Max 1960).
INT4_STEP, INT4_MIDDLE = 0.335, 7.5


def quantize(array: np.ndarray, axis: int) -> tuple[np.ndarray, np.ndarray]:
    """int8 values, and the scale that they share along `axis`."""
    scale = np.maximum(np.abs(array).max(axis=axis, keepdims=True), 1e-12).astype(np.float32) / 127
    return np.rint(array / scale).astype(np.int8), scale


def _pack_int4(array: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each row's left half in the low bits and its right half in the high bits, and the scale that keeps its length."""
    lengths = np.linalg.norm(array, axis=1, keepdims=True)
    steps = np.maximum(INT4_STEP * lengths / array.shape[1] ** 0.5, 1e-12)
    levels = np.rint(array / steps + INT4_MIDDLE).clip(0, 15).astype(np.uint8)
    low, high = np.hsplit(levels, 2)
    return low | high << 4, (lengths / np.linalg.norm(levels - INT4_MIDDLE, axis=1, keepdims=True)).astype(np.float32)


def _unpack_int4(packed: np.ndarray) -> np.ndarray:
    levels: np.ndarray = np.subtract(np.hstack([packed & 15, packed >> 4]), INT4_MIDDLE, dtype=np.float32)
    return levels


def save_weights(path: Path, arrays: Mapping[str, np.ndarray], storage: Storage | Literal["int4"]) -> None:
    stored = {}
    for name, array in arrays.items():
        if array.dtype.kind != "f":
            stored[name] = array
        elif storage == "int4" and array.ndim == 2 and array.shape[1] % 2 == 0:
            stored[name], stored[name + SCALE] = _pack_int4(array)
        elif storage in ("int8", "int4") and array.ndim == 2:
            stored[name], stored[name + SCALE] = quantize(array, axis=1)
        else:
            # Vectors are a small part of a model, and some, such as variances, are too fine for float16.
            fits = storage != "float32" and array.ndim > 1 and np.abs(array).max(initial=0) <= np.finfo(np.float16).max
            stored[name] = array.astype(np.float16 if fits else np.float32)
    # safetensors scrambles an array that is not contiguous, and its own file writer makes the file private.
    path.write_bytes(save({name: np.asarray(array, order="C") for name, array in stored.items()}))


def load_weights(path: Path) -> dict[str, np.ndarray]:
    """Every array under its current key, with those that were floating-point as float32."""
    try:
        stored = load_file(path)
        arrays = {}
        for name, array in stored.items():
            if name + SCALE in stored:
                arrays[name] = _unpack_int4(array) if array.dtype == np.uint8 else array.astype(np.float32)
                arrays[name] *= stored[name + SCALE]
            elif not name.endswith(SCALE):
                arrays[name] = array.astype(np.float32) if array.dtype.kind == "f" else array
    except (SafetensorError, ValueError, TypeError) as error:
        raise ZooError(f"{path} does not hold weights that zoo can read: {error}") from error
    return migrate_weights(arrays)
