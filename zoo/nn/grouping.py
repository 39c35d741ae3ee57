"""Running a network on texts of like length together, so that little of its work is padding."""

from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor


class Limits(NamedTuple):
    """A group ends before its `tokens`, padding included, or its `padding` would pass these."""

    tokens: int
    padding: int


GPU_LIMITS = Limits(65536, 16384)


def by_length(
    texts: Sequence[Sequence[int]], run: Callable[[Tensor, Tensor], Tensor], device: torch.device, cpu_limits: Limits
) -> Tensor:
    """Give `run` ids [batch, time], padded with 0, and their lengths. Its rows come back in the order of `texts`."""
    lengths = np.array([len(text) for text in texts])
    order, results = np.argsort(-lengths, kind="stable"), []
    limits = cpu_limits if device.type == "cpu" else GPU_LIMITS
    for rows in _groups(order, lengths, *limits):
        ids = np.zeros((len(rows), lengths[rows[0]]), np.int64)
        for line, row in zip(ids, rows, strict=True):
            line[: lengths[row]] = texts[row]
        results.append(run(torch.from_numpy(ids).to(device), torch.from_numpy(lengths[rows]).to(device)))
    return torch.cat(results)[torch.from_numpy(np.argsort(order)).to(device)]


def real_positions(lengths: Tensor, steps: int) -> Tensor:
    """[batch, time], false at padding."""
    return torch.arange(steps, device=lengths.device) < lengths[:, None]


def masked_mean(states: Tensor, real: Tensor) -> Tensor:
    """Pool `states` [batch, time, width] over their real positions."""
    shares = (real / real.sum(dim=1, keepdim=True)).to(states.dtype)
    return (shares[:, None] @ states)[:, 0]


def masked_max(states: Tensor, real: Tensor) -> Tensor:
    return states.masked_fill(~real[:, :, None], -torch.inf).amax(dim=1)


POOLINGS = {"mean": masked_mean, "max": masked_max}


def _groups(order: np.ndarray, lengths: np.ndarray, tokens: int, padding: int) -> Iterator[np.ndarray]:
    while len(order):
        longest = lengths[order[0]]
        wasted = np.cumsum(longest - lengths[order[: max(1, tokens // longest)]])
        size = int(np.searchsorted(wasted, padding, side="right"))
        yield order[:size]
        order = order[size:]
