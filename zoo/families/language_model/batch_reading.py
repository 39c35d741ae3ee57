"""Working on many prompts side by side, with new ones taking the place of those that end (continuous batching).

A prompt must get the same text as it gets alone, and the least difference in rounding can tip a draw. So a batch of a
given shape is used only after its results have been seen to equal a single text's in every bit.
"""

import itertools
from collections import defaultdict
from collections.abc import Callable, Iterable
from typing import Any, TypeVar

import numpy as np

from zoo.families.language_model.reading import Reader, Reading, Reply, Request, State
from zoo.texts import chunks

Result = TypeVar("Result")
# From ids [batch, time] and the state before them, or None: the logits after the last, and the state to go on from.
Steps = Callable[[np.ndarray, State | None], tuple[np.ndarray, State]]
BATCH_SIZES = (4, 8, 16, 32, 48, 64, 96, 128)
# An export gives the logits after every position, so a batch of longer requests has fewer of them.
MAX_POSITIONS = 512
# Checking a shape costs as much as using it, and that of a prompt may be used only once.
MIN_PROMPTS, MAX_PROMPTS = 4, 16


class BatchReader:
    """It serves one call, since the rounding that it checks may depend on settings such as the number of threads."""

    def __init__(self, reader: Reader, steps: Steps) -> None:
        self._reader, self._steps = reader, steps
        self._is_exact: dict[tuple[int, int], bool] = {}

    def finish(self, readings: Iterable[Reading[Result]]) -> list[Result]:
        """What `Reader.finish` gives for each."""
        waiting, results = enumerate(readings), dict[int, Result]()
        going: list[tuple[int, Reading[Result], Request]] = []

        def resume(number: int, reading: Reading[Result], reply: Any) -> None:
            try:
                going.append((number, reading, reading.send(reply)))
            except StopIteration as stop:
                results[number] = stop.value

        while True:
            # They start in groups, so that prompts of one length can be read together.
            if len(going) <= BATCH_SIZES[-1] // 2:
                while len(going) < BATCH_SIZES[-1] and (new := next(waiting, None)):
                    resume(*new, None)
            if not going:
                return [results[number] for number in range(len(results))]
            alike = defaultdict(list)
            for number, reading, request in going:
                alike[len(request.ids), request.state is None].append((number, reading, request))
            going.clear()
            for (length, _), group in alike.items():
                for batch in chunks(group, _most_rows(length)):
                    replies = self._read([request for _, _, request in batch])
                    for (number, reading, _), reply in zip(batch, replies, strict=True):
                        resume(number, reading, reply)

    def _read(self, requests: list[Request]) -> list[Reply]:
        size, length = next(size for size in BATCH_SIZES if size >= len(requests)), len(requests[0].ids)
        if len(requests) >= (2 if length == 1 else MIN_PROMPTS):
            if (size, length) not in self._is_exact:
                self._is_exact[size, length] = self._equals_single(requests[0], size)
            if self._is_exact[size, length]:
                return self._together(list(itertools.islice(itertools.cycle(requests), size)))[: len(requests)]
        return [self._reader.read(*request) for request in requests]

    def _together(self, requests: list[Request]) -> list[Reply]:
        ids, states = zip(*requests, strict=True)
        before = states[0] and [np.concatenate(parts, axis=1) for parts in zip(*states, strict=True)]
        logits, after = self._steps(np.array(ids), before)
        return [(logits[row], [part[:, row : row + 1] for part in after]) for row in range(len(requests))]

    def _equals_single(self, request: Request, size: int) -> bool:
        own_logits, own_state = self._reader.read(*request)
        return all(
            all(map(np.array_equal, [logits, *state], [own_logits, *own_state]))
            for logits, state in self._together([request] * size)
        )


def _most_rows(length: int) -> int:
    limit = BATCH_SIZES[-1] if length == 1 else min(MAX_PROMPTS, MAX_POSITIONS // length)
    return max((size for size in BATCH_SIZES if size <= limit), default=1)
