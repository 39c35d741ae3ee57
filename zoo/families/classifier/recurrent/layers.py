"""Layers over padded states [batch, time, width]. Padding never changes what they give."""

import torch
from torch import Tensor, nn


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
        self.count, self.rounds = count, rounds
        self.votes = nn.Linear(input_width, count * width, bias=False)
        self.reduce = nn.Linear(count * width, 1)

    def forward(self, states: Tensor, real: Tensor) -> Tensor:
        # [batch, capsule, time, width]; padding votes zeros.
        votes = (self.votes(states) * real[:, :, None]).unflatten(2, (self.count, -1)).transpose(1, 2)
        agreement = torch.zeros_like(votes[..., :1])
        for _ in range(self.rounds):
            total = (agreement.softmax(dim=1) * votes).sum(dim=2, keepdim=True)
            size = total.square().sum(dim=3, keepdim=True)
            capsules = total * (size + 1e-7).sqrt() / (1 + size)
            agreement = agreement + (votes * capsules).sum(dim=3, keepdim=True)
        reduced: Tensor = self.reduce(capsules.flatten(1))
        return reduced
