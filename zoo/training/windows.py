"""The training batches, as a pure function of the step number: the step is the place in the data."""

from collections.abc import Mapping

import numpy as np

from zoo.data.tokens import Tokens
from zoo.errors import ZooError

SHORT_WINDOW_CHANCE = 0.05
WINDOW_DEVIATION = 5 / 70


class Windows:
    """Each epoch's paragraphs are laid end to end and cut into `rows` streams, read a window at a time."""

    def __init__(
        self,
        tokens: Tokens,
        weights: Mapping[str, float],
        rows: int,
        window: int,
        epochs: int,
        shuffle: bool,
        seed: int,
    ) -> None:
        self._tokens, self._weights, self._shuffle, self._seed = tokens, weights, shuffle, seed
        total = int(sum(weight * tokens.count(name) for name, weight in weights.items()))
        row_length = total // rows
        if row_length < 2:
            raise ZooError(f"The training text has {total} tokens, too few for 'training.batch_size' = {rows}.")
        self._row_starts = np.arange(rows) * row_length
        self._cuts = [_cut(row_length, window, np.random.default_rng([seed, epoch, 0])) for epoch in range(epochs)]
        self._first_steps = np.cumsum([0, *(len(cuts) - 1 for cuts in self._cuts)])
        self.epoch_ends: list[int] = self._first_steps[1:].tolist()
        self._laid_out = -1

    def at(self, step: int) -> tuple[np.ndarray, bool]:
        """The ids [window + 1, rows] of a step, and whether it begins an epoch."""
        epoch = int(np.searchsorted(self._first_steps, step, side="right")) - 1
        if epoch != self._laid_out:
            self._lay_out(epoch)
        index = step - self._first_steps[epoch]
        start, stop = self._cuts[epoch][index : index + 2]
        positions = (np.arange(start, stop + 1)[:, None] + self._row_starts) % self._ends[-1]
        paragraphs = np.searchsorted(self._ends, positions, side="right")
        return self._tokens.ids[positions + self._shifts[paragraphs]].astype(np.int64), bool(index == 0)

    def _lay_out(self, epoch: int) -> None:
        order = np.concatenate([self._share(number, name, epoch) for number, name in enumerate(self._weights)])
        if self._shuffle:
            np.random.default_rng([self._seed, epoch, 1]).shuffle(order)
        stops = self._tokens.bounds[order + 1]
        self._ends = np.cumsum(stops - self._tokens.bounds[order])
        self._shifts = stops - self._ends
        self._laid_out = epoch

    def _share(self, number: int, name: str, epoch: int) -> np.ndarray:
        """A source's paragraphs for one epoch. Epochs take turns, so none repeats before all were seen."""
        part = self._tokens.parts[name]
        order = np.arange(part.start, part.stop)
        if self._shuffle:
            np.random.default_rng([self._seed, number, 2]).shuffle(order)
        count = int(np.ceil(len(part) * self._weights[name]))
        return order.take(np.arange(epoch * count, (epoch + 1) * count), mode="wrap")


def _cut(length: int, window: int, random: np.random.Generator) -> np.ndarray:
    """Window boundaries. Lengths vary, so that a token is not always the same distance from a cut."""
    cuts = [0]
    while cuts[-1] < length:
        mean = window / 2 if random.random() < SHORT_WINDOW_CHANCE else window
        cuts.append(min(length, cuts[-1] + max(2, round(random.normal(mean, window * WINDOW_DEVIATION)))))
    return np.array(cuts)
