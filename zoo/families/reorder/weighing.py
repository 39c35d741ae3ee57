"""Weighing the counts of word runs together with what the transformer thinks."""

from typing import NamedTuple

import torch
from torch import Tensor, nn

WIDTH, VIEWS, AFFINITY_RANGE = 32, 2, 10.0
# These bring levels, and logarithms of chances, to about the size of the states.
LEVEL_SCALE, LOG_SCALE = 0.15, 0.25


class Bag(NamedTuple):
    """`affinities` [batch, views, first, second] say how well two words follow each other. `same` marks equal words."""

    affinities: Tensor
    as_next: Tensor
    same: Tensor


class Weigher(nn.Module):
    def __init__(self, width: int, orders: int) -> None:
        super().__init__()
        self.word, self.rarity = nn.Linear(width, 3 * WIDTH, bias=False), nn.Linear(1, 3 * WIDTH)
        self.pair, self.affinity = nn.Linear(6, WIDTH, bias=False), nn.Linear(WIDTH, VIEWS)
        self.step, self.context = nn.Linear(width, WIDTH, bias=False), nn.Linear(2 * orders, WIDTH, bias=False)
        self.choice, self.verdict = nn.Linear(2 * orders + 3 * VIEWS + 1, WIDTH), nn.Linear(WIDTH, 1, bias=False)

    def read(self, bag: Tensor, words: Tensor, pairs: Tensor, identities: Tensor) -> Bag:
        """`words` are ids, which go from the commonest word to the rarest."""
        rarity = self.rarity(words[:, :, None].float().log1p() * LOG_SCALE - 1)
        as_first, as_second, as_next = (self.word(bag) + rarity).chunk(3, dim=2)
        hidden = (self.pair(_described(pairs)) + as_first[:, :, None] + as_second[:, None]).relu()
        affinities = AFFINITY_RANGE * (self.affinity(hidden).float() / AFFINITY_RANGE).tanh()
        return Bag(affinities.permute(0, 3, 1, 2), as_next, (identities[:, :, None] == identities[:, None]).float())

    def forward(self, bag: Bag, steps: Tensor, left: Tensor, levels: Tensor, context: Tensor, last: Tensor) -> Tensor:
        """What to add to the logits [batch, rows, words].

        `levels` are those of each word coming next, and `context` those that the word just placed had. `last`
        [batch, views, rows, words] are that word's affinities.
        """
        with torch.autocast(left.device.type, enabled=False):
            chances, remaining = bag.affinities.exp() * (1 - bag.same[:, None]), left[:, None].float()
            # A word may follow the last one well, and yet be needed more after one that is still in the bag.
            rivals, followers = ((remaining @ each + 1e-3).log() for each in (chances, chances.mT))
            claim, copies = nn.functional.logsigmoid(last - rivals), (remaining @ bag.same[:, None]).log1p()
        clues = torch.cat([last, claim, followers, copies], dim=1).permute(0, 2, 3, 1) * LOG_SCALE
        hidden = self.choice(torch.cat([_described(levels), clues], dim=3)) + bag.as_next[:, None]
        hidden = hidden + (self.step(steps) + self.context(_described(context)))[:, :, None]
        verdict: Tensor = self.verdict(hidden.relu())[..., 0]
        return verdict + claim[:, 0]


def _described(levels: Tensor) -> Tensor:
    return torch.cat([levels * LEVEL_SCALE, levels.clamp(max=1).float()], dim=-1)
