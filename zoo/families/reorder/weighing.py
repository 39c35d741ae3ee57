"""Weighing the counts of word runs together with what the transformer thinks."""

from typing import NamedTuple

import torch
from torch import Tensor, nn

from zoo.families.reorder.counts import described
from zoo.families.reorder.matching import Matcher, match

WIDTH, VIEWS, AFFINITY_RANGE = 32, 2, 10.0
# This brings logarithms of chances to about the size of the states.
LOG_SCALE = 0.25


class Bag(NamedTuple):
    """`affinities` [batch, views, first, second] say how well two words follow each other. `same` marks equal words.

    `opening` and `closing` [batch, views, 1, words] are each word's affinities with the sentence's two ends.
    """

    affinities: Tensor
    opening: Tensor
    closing: Tensor
    as_next: Tensor
    same: Tensor


class Weigher(nn.Module):
    def __init__(self, width: int, orders: int, matching: bool) -> None:
        super().__init__()
        self.word, self.rarity = nn.Linear(width, 3 * WIDTH, bias=False), nn.Linear(1, 3 * WIDTH)
        self.pair, self.affinity = nn.Linear(6, WIDTH, bias=False), nn.Linear(WIDTH, VIEWS)
        self.step, self.context = nn.Linear(width, WIDTH, bias=False), nn.Linear(2 * orders, WIDTH, bias=False)
        self.choice, self.verdict = nn.Linear(2 * orders + 3 * VIEWS + 1, WIDTH), nn.Linear(WIDTH, 1, bias=False)
        self.matcher = Matcher(width, 3 * WIDTH, WIDTH, VIEWS) if matching else None

    def read(self, bag: Tensor, words: Tensor, pairs: Tensor, identities: Tensor) -> Bag:
        """`words` are ids, which go from the commonest word to the rarest."""
        summary = self.word(bag) + self.rarity(words[:, :, None].float().log1p() * LOG_SCALE - 1)
        as_first, as_second, as_next = summary.chunk(3, dim=2)
        hidden = (self.pair(described(pairs)) + as_first[:, :, None] + as_second[:, None]).relu()
        affinities = self.affinity(hidden).float().permute(0, 3, 1, 2)
        opening = closing = torch.zeros_like(affinities[:, :, :1])
        if self.matcher:
            affinities = affinities + self.matcher.links(bag)
            opening, closing = _bounded(self.matcher.edges(summary).float()).mT[:, :, None].chunk(2, dim=1)
        same = (identities[:, :, None] == identities[:, None]).float()
        return Bag(_bounded(affinities), opening, closing, as_next, same)

    def forward(self, bag: Bag, steps: Tensor, left: Tensor, levels: Tensor, context: Tensor, last: Tensor) -> Tensor:
        """What to add to the logits [batch, rows, words].

        `levels` are those of each word coming next, and `context` those that the word just placed had. `last`
        [batch, views, rows, words] are that word's affinities.
        """
        with torch.autocast(left.device.type, enabled=False):
            chances, remaining = bag.affinities.exp() * (1 - bag.same[:, None]), left[:, None].float()
            # A word may follow the last one well, and yet be needed more after one that is still in the bag.
            rivals, followers = ((remaining @ each + 1e-3).log() for each in (chances, chances.mT))
            matched = match(chances, last, bag.closing, remaining) if self.matcher else (last - rivals,)
            claim, copies = nn.functional.logsigmoid(matched[0]), (remaining @ bag.same[:, None]).log1p()
        hidden = self.choice(torch.cat([described(levels), _clues(last, claim, followers, copies)], dim=3))
        hidden = hidden + bag.as_next[:, None] + (self.step(steps) + self.context(described(context)))[:, :, None]
        if self.matcher:
            hidden = hidden + self.matcher.clues(_clues(*matched))
        verdict: Tensor = self.verdict(hidden.relu())[..., 0]
        return verdict + claim[:, 0]


def _bounded(affinities: Tensor) -> Tensor:
    return AFFINITY_RANGE * (affinities / AFFINITY_RANGE).tanh()


def _clues(*logarithms: Tensor) -> Tensor:
    return torch.cat(logarithms, dim=1).permute(0, 2, 3, 1) * LOG_SCALE
