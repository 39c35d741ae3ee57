"""A bidirectional recurrent layer over padded states [batch, time, width]."""

import torch
from torch import Tensor, nn

from zoo.nn.devices import exact_recurrence


class BothWays(nn.Module):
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
