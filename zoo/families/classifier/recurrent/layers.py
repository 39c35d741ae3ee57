"""Layers over padded states [batch, time, width]. Padding never changes what they give."""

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


class Attention(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.score = nn.Linear(width, 1)

    def forward(self, states: Tensor, real: Tensor) -> Tensor:
        weights = self.score(states)[:, :, 0].tanh().masked_fill(~real, -torch.inf).softmax(dim=1)
        pooled: Tensor = (weights[:, None] @ states)[:, 0]
        return pooled


class Capsules(nn.Module):
    """Routing by agreement (Sabour, Frosst and Hinton 2017), reduced to one number."""

    def __init__(self, input_width: int, count: int, width: int, rounds: int) -> None:
        super().__init__()
        self._count, self._rounds = count, rounds
        self.votes = nn.Linear(input_width, count * width, bias=False)
        self.reduce = nn.Linear(count * width, 1)

    def forward(self, states: Tensor, real: Tensor) -> Tensor:
        # [batch, capsule, time, width]; padding votes zeros.
        votes = (self.votes(states) * real[:, :, None]).unflatten(2, (self._count, -1)).transpose(1, 2)
        agreement = torch.zeros_like(votes[..., :1])
        for _ in range(self._rounds):
            total = (agreement.softmax(dim=1) * votes).sum(dim=2, keepdim=True)
            size = total.square().sum(dim=3, keepdim=True)
            capsules = total * (size + 1e-7).sqrt() / (1 + size)
            agreement = agreement + (votes * capsules).sum(dim=3, keepdim=True)
        reduced: Tensor = self.reduce(capsules.flatten(1))
        return reduced
