"""Next-token prediction as a task for the training loop."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import torch
from torch import nn

from zoo.data.source import Source
from zoo.data.tokenizers import END
from zoo.data.tokens import Tokens
from zoo.nn.awd_lstm import State
from zoo.nn.next_token import Network
from zoo.nn.scoring import score, stream_loss
from zoo.training.optimizers import Group
from zoo.training.processes import Processes
from zoo.training.settings import LanguageTraining
from zoo.training.task import Loss, Task
from zoo.training.windows import Windows

VALIDATION_PARAGRAPHS = 2000


class NextToken(Task):
    network: Network

    def __init__(
        self,
        network: Network,
        training: Tokens,
        validation: Tokens,
        sources: Mapping[str, Source],
        settings: LanguageTraining,
        processes: Processes,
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

    def groups(self) -> list[Group]:
        layers = list(self.network.encoder.layers.parameters())
        vectors = [parameter for parameter in layers if parameter.ndim == 1]
        return [
            Group([self.network.encoder.embedding, self.network.output_bias, *vectors]),
            Group([parameter for parameter in layers if parameter.ndim == 2], matrices=True),
        ]

    def loss(self, network: nn.Module, step: int, part: int) -> Loss:
        window, begins_epoch = self._windows.at(step)
        ids = self.to_device(window[:, self.rows(part)])
        # A text is scored from a zero state, so a row that begins at the start of a text trains from one too.
        carries = (ids[0, :, None] != END) | self._continuous
        carries &= not begins_epoch
        state = [(hidden * carries, cell * carries) for hidden, cell in self._states[part]]
        loss, penalty, state = network(ids[:-1], ids[1:], state)
        self._states[part] = [(hidden.detach().float(), cell.detach().float()) for hidden, cell in state]
        # The rate follows the window's length, or tokens in short windows would count for more.
        return Loss(loss + penalty, loss, ids[1:].numel(), (len(ids) - 1) / self._window if self._scales_rate else 1.0)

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
        return [[torch.stack(layer).cpu() for layer in state] for state in self._states]

    def restore(self, carried: list[Any]) -> None:
        device = self.processes.device
        self._states = [[(hidden.to(device), cell.to(device)) for hidden, cell in state] for state in carried]
