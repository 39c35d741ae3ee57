"""Running the encoder over texts of any number and length in bounded memory."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from zoo.data.tokenizers import END
from zoo.nn.awd_lstm import Encoder

BATCH_ROWS, WINDOW = 64, 32


class Window(NamedTuple):
    """A stretch of some texts, which `rows` index.

    `states` [time, rows, width] follow reading the start mark and each token; `targets` [time, rows] are the
    tokens that come next, ending with END; `real` [time, rows] is false past a text's end.
    """

    rows: list[int]
    states: Tensor
    targets: Tensor
    real: Tensor


def windows(encoder: Encoder, texts: Sequence[Sequence[int]]) -> Iterator[Window]:
    """Encode texts of like length together, dropping each from its batch once it has ended."""
    device = encoder.embedding.device
    order = sorted(range(len(texts)), key=lambda index: -len(texts[index]))
    for first in range(0, len(order), BATCH_ROWS):
        rows = order[first : first + BATCH_ROWS]
        marked = [[END, *texts[row], END] for row in rows]
        lengths = np.array([len(ids) - 1 for ids in marked])
        state = encoder.initial_state(len(rows))
        for start in range(0, lengths[0], WINDOW):
            alive, steps = int((lengths > start).sum()), min(WINDOW, lengths[0] - start)
            block = np.full((steps + 1, alive), END)
            for column in range(alive):
                stretch = marked[column][start : start + steps + 1]
                block[: len(stretch), column] = stretch
            ids = torch.from_numpy(block).to(device)
            states, _, state = encoder(ids[:-1], [(hidden[:alive], cell[:alive]) for hidden, cell in state])
            real = np.arange(start, start + steps)[:, None] < lengths[:alive]
            yield Window(rows[:alive], states, ids[1:], torch.from_numpy(real).to(device))
