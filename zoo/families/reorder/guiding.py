"""Letting the counts of word runs steer attention, so that the transformer sees phrases from its first layer on."""

import torch
from torch import Tensor, nn

from zoo.families.reorder.counts import described

PAIR_CLUES = 6
# The weights stay about as small as the network's others, and still move attention far.
STRENGTH, FIRST_WEIGHT = 3.0, 0.3


class Guide(nn.Module):
    def __init__(self, width: int, heads: int, orders: int) -> None:
        super().__init__()
        pair, step = torch.zeros(heads, 2, PAIR_CLUES), torch.zeros(heads, 2 * orders)
        # At first, one head looks for a word's followers and another for its forerunners.
        pair[0, 0] = pair[1 % heads, 1] = step[0] = FIRST_WEIGHT
        self.pair, self.step = nn.Parameter(pair.flatten(1)), nn.Parameter(step)
        self.context = nn.Parameter(torch.randn(2 * orders, width) * 0.05)

    def within_bag(self, pairs: Tensor) -> Tensor:
        """What to add to the bag's attention to itself [batch, heads, words, words]."""
        clues = described(pairs)
        return _by_head(torch.cat([clues, clues.transpose(1, 2)], dim=3), self.pair)

    def towards_bag(self, levels: Tensor) -> Tensor:
        """What to add to the steps' attention to the bag [batch, heads, rows, words]."""
        return _by_head(described(levels), self.step)

    def told(self, context: Tensor) -> Tensor:
        """What a step is told of the runs that the word just placed has ended [batch, rows, width]."""
        return described(context) @ self.context


def _by_head(clues: Tensor, weights: Tensor) -> Tensor:
    return nn.functional.linear(clues, STRENGTH * weights).permute(0, 3, 1, 2)
