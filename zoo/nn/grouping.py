"""Running a network on texts of like length together, so that little of its work is padding."""

from collections.abc import Callable, Sequence

import numpy as np
import torch
from torch import Tensor

from zoo.nn.padding import Limits, padded_groups

GPU_LIMITS = Limits(65536, 16384)


def by_length(
    texts: Sequence[Sequence[int]], run: Callable[[Tensor, Tensor], Tensor], device: torch.device, cpu_limits: Limits
) -> Tensor:
    """Give `run` ids [batch, time], padded with 0, and their lengths. Its rows come back in the order of `texts`."""
    order, results = [], []
    for rows, ids, lengths in padded_groups(texts, cpu_limits if device.type == "cpu" else GPU_LIMITS):
        order.append(rows)
        results.append(run(torch.from_numpy(ids).to(device), torch.from_numpy(lengths).to(device)))
    return torch.cat(results)[torch.from_numpy(np.argsort(np.concatenate(order))).to(device)]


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
