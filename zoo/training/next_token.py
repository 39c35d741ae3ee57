"""Next-token prediction as a task for the training loop.

It trains by truncated backpropagation through time (BPTT): the state is carried from one window to the next without its
gradient. The windows have random lengths, as in Merity, Keskar and Socher (2017).
"""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from zoo.batching import END
from zoo.data.tokens import Tokens
from zoo.errors import ZooError
from zoo.nn.awd_lstm import AwdLstm
from zoo.nn.lstm import State
from zoo.nn.scoring import score, stream_loss
from zoo.source import Source
from zoo.training.config import LanguageTraining
from zoo.training.distributed import DistributedContext
from zoo.training.optimizers import ParameterGroup
from zoo.training.task import Loss, Task

VALIDATION_PARAGRAPHS = 2000
SHORT_WINDOW_PROBABILITY = 0.05
WINDOW_DEVIATION = 5 / 70
# The batches of this many steps are made and copied to the device together.
STEPS_AHEAD = 32


class Batches(NamedTuple):
    """The batches of some `steps`, on the device. Each window goes from one of `cuts` to the next.

    Each accumulation part has its `ids` [time, rows], and whether a window that begins at one `carries` its state on.
    """

    steps: range
    cuts: list[int]
    ids: list[Tensor]
    carries: list[Tensor]


class NextToken(Task):
    network: AwdLstm

    def __init__(
        self,
        network: AwdLstm,
        training: Tokens,
        validation: Tokens,
        sources: Mapping[str, Source],
        settings: LanguageTraining,
        processes: DistributedContext,
        seed: int,
    ) -> None:
        super().__init__(settings, processes)
        self.network = network.to(processes.device)
        self._validation, self._sources = validation, sources
        self._window, self._continuous, self._scales_rate = (
            settings.window,
            settings.continuous,
            settings.scale_rate_by_window,
        )
        weights = {name: source.weight for name, source in sources.items() if training.parts[name]}
        self._windows = Windows(
            training, weights, settings.batch_size, settings.window, settings.epochs, not settings.continuous, seed
        )
        self.epoch_ends = self._windows.epoch_ends
        self._states: list[State] = [network.encoder.initial_state(self.part_size)] * settings.accumulation
        self._ahead = Batches(range(0), [], [], [])

    def groups(self) -> list[ParameterGroup]:
        layers = list(self.network.encoder.layers.parameters())
        vectors = [parameter for parameter in layers if parameter.ndim == 1]
        return [
            ParameterGroup([self.network.encoder.embedding, self.network.output_bias, *vectors]),
            ParameterGroup([parameter for parameter in layers if parameter.ndim == 2], matrices=True),
        ]

    def loss(self, network: nn.Module, step: int, part: int) -> Loss:
        if step not in self._ahead.steps:
            self._ahead = self._make_ahead(step)
        steps, cuts, ids, carries = self._ahead
        start, stop = cuts[step - steps.start : step - steps.start + 2]
        kept = carries[part][start]
        state = [(hidden * kept, cell * kept) for hidden, cell in self._states[part]]
        loss, penalty, state = network(ids[part][start:stop], ids[part][start + 1 : stop + 1], state)
        self._states[part] = [(hidden.detach(), cell.detach()) for hidden, cell in state]
        # The rate follows the window's length, or tokens in short windows would count for more.
        rate_scale = (stop - start) / self._window if self._scales_rate else 1.0
        return Loss(loss + penalty, loss, (stop - start) * self.part_size, rate_scale)

    def _make_ahead(self, step: int) -> Batches:
        cuts = self._windows.cuts(step, STEPS_AHEAD)
        ids, begins_epoch = self._windows.at(step, STEPS_AHEAD)
        # A text is scored from a zero state, so a row that begins at the start of a text trains from one too.
        carries = (ids[:, :, None] != END) | self._continuous
        carries[0] &= not begins_epoch
        parts = list(map(self.rows, range(self.settings.accumulation)))
        return Batches(
            range(step, step + len(cuts) - 1),
            (cuts - cuts[0]).tolist(),
            *([self.to_device(array[:, rows]) for rows in parts] for array in (ids, carries)),
        )

    def validate(self) -> dict[str, float]:
        if self._continuous:
            return {"loss": stream_loss(self.network, self._validation.ids)}
        losses, weights = {}, []
        for name, part in self._validation.parts.items():
            if part:
                chosen = part[:: len(part) // VALIDATION_PARAGRAPHS + 1]
                losses[name] = score(self.network, [self._validation.paragraph(index) for index in chosen]).loss
                weights.append(self._sources[name].validation_weight)
        by_source = {f"loss_{name}": loss for name, loss in losses.items()} if len(losses) > 1 else {}
        return {"loss": float(np.average(list(losses.values()), weights=weights)), **by_source}

    def carried(self) -> list[Any]:
        return [[torch.stack(layer).float().cpu() for layer in state] for state in self._states]

    def restore(self, carried: list[Any]) -> None:
        device = self.processes.device
        self._states = [[(hidden.to(device), cell.to(device)) for hidden, cell in state] for state in carried]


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

    def cuts(self, step: int, count: int = 1) -> np.ndarray:
        """Where the windows of `count` steps begin, and the last one ends. There are fewer if the epoch ends first."""
        epoch = self._epoch(step)
        return self._cuts[epoch][step - self._first_steps[epoch] :][: count + 1]

    def at(self, step: int, count: int = 1) -> tuple[np.ndarray, bool]:
        """The ids [time + 1, rows] of those steps, and whether they begin an epoch."""
        if (epoch := self._epoch(step)) != self._laid_out:
            self._lay_out(epoch)
        start, stop = self.cuts(step, count)[[0, -1]]
        # Row by row, since a search for positions that come in order is several times quicker.
        positions = (self._row_starts[:, None] + np.arange(start, stop + 1)) % self._ends[-1]
        paragraphs = np.searchsorted(self._ends, positions, side="right")
        return self._tokens.ids[positions + self._shifts[paragraphs]].T.astype(np.int64), bool(start == 0)

    def _epoch(self, step: int) -> int:
        return int(np.searchsorted(self._first_steps, step, side="right")) - 1

    def _lay_out(self, epoch: int) -> None:
        order = np.concatenate(
            [self._epoch_paragraphs(number, name, epoch) for number, name in enumerate(self._weights)]
        )
        if self._shuffle:
            np.random.default_rng([self._seed, epoch, 1]).shuffle(order)
        stops = self._tokens.bounds[order + 1]
        self._ends = np.cumsum(stops - self._tokens.bounds[order])
        self._shifts = stops - self._ends
        self._laid_out = epoch

    def _epoch_paragraphs(self, number: int, name: str, epoch: int) -> np.ndarray:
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
        mean = window / 2 if random.random() < SHORT_WINDOW_PROBABILITY else window
        cuts.append(min(length, cuts[-1] + max(2, round(random.normal(mean, window * WINDOW_DEVIATION)))))
    return np.array(cuts)
