"""Layers that the families share: a bidirectional RNN, masked pooling, and spatial (variational) dropout."""

from collections.abc import Callable, Collection, Sequence

import torch
from torch import Tensor, nn

from zoo.batching import Limits, original_order, padded_groups
from zoo.nn.devices import exact_recurrence

GPU_LIMITS = Limits(65536, 16384)


def random_normal(*shape: int, deviation: float) -> Tensor:
    """Initial weights. None are drawn while a saved model loads: on the meta device that imports torch's compiler."""
    weights = torch.empty(shape)
    return weights if weights.is_meta else weights.normal_() * deviation


class BidirectionalRNN(nn.Module):
    """A recurrent layer in each direction.

    Each text is reversed within its own length, which keeps the fused kernels that packing would lose.
    """

    def __init__(self, kind: type[nn.LSTM] | type[nn.GRU], input_width: int, width: int) -> None:
        super().__init__()
        self.onward, self.backward = (kind(input_width, width, batch_first=True) for _ in range(2))

    def forward(self, states: Tensor, lengths: Tensor) -> Tensor:
        batch, steps = states.shape[:2]
        rows, times = torch.arange(batch, device=states.device)[:, None], torch.arange(steps, device=states.device)
        mirrored = (rows * steps + (lengths[:, None] - 1 - times) % steps).flatten()

        def reverse(tensor: Tensor) -> Tensor:
            return tensor.flatten(0, 1).index_select(0, mirrored).view(batch, steps, -1)

        with exact_recurrence(states):
            return torch.cat([self.onward(states)[0], reverse(self.backward(reverse(states))[0])], dim=2)


def by_length(
    texts: Sequence[Sequence[int]], run: Callable[[Tensor, Tensor], Tensor], device: torch.device, cpu_limits: Limits
) -> Tensor:
    """Call `run` on batches of like length: ids [batch, time] padded with 0, and their lengths.

    The rows of its results come back in the order of `texts`.
    """
    order, results = [], []
    for rows, ids, lengths in padded_groups(texts, cpu_limits if device.type == "cpu" else GPU_LIMITS):
        order.append(rows)
        results.append(run(torch.from_numpy(ids).to(device), torch.from_numpy(lengths).to(device)))
    return torch.cat(results)[torch.from_numpy(original_order(order)).to(device)]


def padding_mask(lengths: Tensor, steps: int) -> Tensor:
    """[batch, time], false at padding."""
    return torch.arange(steps, device=lengths.device) < lengths[:, None]


def masked_mean(states: Tensor, mask: Tensor) -> Tensor:
    """Pool `states` [batch, time, width] over the positions where `mask` is true."""
    weights = (mask / mask.sum(dim=1, keepdim=True)).to(states.dtype)
    return (weights[:, None] @ states)[:, 0]


def masked_max(states: Tensor, mask: Tensor) -> Tensor:
    return states.masked_fill(~mask[:, :, None], -torch.inf).amax(dim=1)


POOLINGS = {"mean": masked_mean, "max": masked_max}


def spatial_dropout(states: Tensor, probability: float, training: bool, time_axis: int = 1) -> Tensor:
    """Drop the same channels at every step of a sequence (Gal and Ghahramani 2016).

    It is also called variational or locked dropout. `states` is [batch, time, width], or has time on `time_axis`.
    """
    if not (training and probability):
        return states
    shape = [1 if axis == time_axis else size for axis, size in enumerate(states.shape)]
    return states * states.new_empty(shape).bernoulli_(1 - probability).div_(1 - probability)


def tune_only(embedding: nn.Parameter, rows: Collection[int]) -> None:
    """Train only these rows of an embedding, so that the others reveal nothing of the training text."""
    frozen = torch.ones(len(embedding), 1, dtype=torch.bool)
    frozen[list(rows)] = False
    embedding.register_hook(lambda gradient: gradient.masked_fill(frozen.to(gradient.device), 0))
