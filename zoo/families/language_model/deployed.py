"""An exported language model, run by onnxruntime without torch."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from scipy.special import log_softmax

from zoo.data.tokenizers import END, TokenizerSettings, load_tokenizer
from zoo.families.language_model.predictor import Predictor
from zoo.nn.padding import Limits, padded_groups
from zoo.store.exported import Exported

LIMITS, POSITIONS_AT_ONCE = Limits(8192, 200), 512


class Deployed(Predictor):
    def __init__(self, exported: Exported) -> None:
        tokenizer = load_tokenizer(exported.folder, exported.section("tokenizer", TokenizerSettings))
        self._session = exported.session()
        self._widths = {each.name: each.shape[2] for each in self._session.get_inputs()[1:]}
        super().__init__(tokenizer, [*self._widths.values()][-1])

    def _run(self, ids: np.ndarray, state: list[np.ndarray] | None) -> tuple[np.ndarray, np.ndarray, list[np.ndarray]]:
        state = state or [np.zeros((1, len(ids), width), np.float32) for width in self._widths.values()]
        logits, states, *state = self._session.run(None, {"ids": ids, **dict(zip(self._widths, state, strict=True))})
        return logits, states, state

    def _step(self, ids: list[int], state: Any) -> tuple[np.ndarray, Any]:
        logits, _, state = self._run(np.array([ids], np.int64), state)
        return logits[0, -1], state

    def _windows(self, encoded: list[list[int]]) -> Iterator[tuple[np.ndarray, ...]]:
        """For a stretch of some texts: their rows, logits, states, next tokens and real positions."""
        for rows, ids, lengths in padded_groups([[END, *each, END] for each in encoded], LIMITS):
            state, size = None, max(1, POSITIONS_AT_ONCE // len(rows))
            for start in range(0, ids.shape[1] - 1, size):
                places = np.arange(start, min(start + size, ids.shape[1] - 1))
                logits, states, state = self._run(ids[:, places], state)
                yield rows, logits, states, ids[:, places + 1], places < lengths[:, None] - 1

    def _log_probabilities(self, encoded: list[list[int]]) -> np.ndarray:
        totals = np.zeros(len(encoded))
        for rows, logits, _, targets, real in self._windows(encoded):
            chosen = np.take_along_axis(log_softmax(logits, axis=2), targets[:, :, None], axis=2)[:, :, 0]
            totals[rows] += (chosen * real).sum(axis=1, dtype=float)
        return totals

    def _state_sums(self, encoded: list[list[int]]) -> np.ndarray:
        sums = np.zeros((len(encoded), self._width))
        for rows, _, states, _, real in self._windows(encoded):
            sums[rows] += (states * real[:, :, None]).sum(axis=1)
        return sums
