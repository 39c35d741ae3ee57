"""The parts of the pointer network that read n-gram counts.

- `AttentionBias` adds them to the transformer's attention logits.
- `NGramScorer` adds them to the pointer's logits, with a learned affinity for each pair of words.
- `sinkhorn_match` looks ahead, by Sinkhorn normalisation of those affinities (Sinkhorn 1964).
"""

from typing import NamedTuple

import torch
from torch import Tensor, nn

from zoo.families.reorder.features import level_features
from zoo.nn.layers import random_normal

PAIR_FEATURES = 6
# With this gain the weights stay as small as the network's others, and still move attention far.
BIAS_GAIN, INITIAL_WEIGHT = 3.0, 0.3
LINK_WIDTH, SINKHORN_ITERATIONS = 32, 3
# These keep sums over no words at all from being zero.
FLOOR, LOG_FLOOR = 1e-4, 1e-3
SCORER_WIDTH, VIEWS, AFFINITY_RANGE = 32, 2, 10.0
# This brings log probabilities to about the size of the states.
LOG_SCALE = 0.25


class AttentionBias(nn.Module):
    """Turns n-gram counts into a bias on attention, so that even the first block sees phrases."""

    def __init__(self, width: int, heads: int, orders: int) -> None:
        super().__init__()
        pair, step = torch.zeros(heads, 2, PAIR_FEATURES), torch.zeros(heads, 2 * orders)
        # At first, one head attends to a word's likely successors and another to its predecessors.
        pair[0, 0] = pair[1 % heads, 1] = step[0] = INITIAL_WEIGHT
        self.pair, self.step = nn.Parameter(pair.flatten(1)), nn.Parameter(step)
        self.context = nn.Parameter(random_normal(2 * orders, width, deviation=0.05))

    def within_bag(self, pairs: Tensor) -> Tensor:
        """What to add to the bag's attention to itself [batch, heads, words, words]."""
        features = level_features(pairs)
        return _by_head(torch.cat([features, features.transpose(1, 2)], dim=3), self.pair)

    def towards_bag(self, levels: Tensor) -> Tensor:
        """What to add to the steps' attention to the bag [batch, heads, rows, words]."""
        return _by_head(level_features(levels), self.step)

    def step_input(self, context: Tensor) -> Tensor:
        """What to add to a step's input, from the n-grams that end at the last word [batch, rows, width]."""
        return level_features(context) @ self.context


def _by_head(features: Tensor, weights: Tensor) -> Tensor:
    return nn.functional.linear(features, BIAS_GAIN * weights).permute(0, 3, 1, 2)


class SinkhornMatcher(nn.Module):
    """The weights that Sinkhorn matching adds to an `NGramScorer`."""

    def __init__(self, width: int, summary_width: int, hidden_width: int, views: int) -> None:
        super().__init__()
        self._views = views
        self.link_proj = nn.Linear(width, 2 * views * LINK_WIDTH, bias=False)
        self.boundary_proj, self.feature_proj = (
            nn.Linear(summary_width, 2 * views),
            nn.Linear(2 * views, hidden_width, bias=False),
        )

    def links(self, bag: Tensor) -> Tensor:
        """What the words' own states add to their affinities [batch, views, first, second]."""
        first, second = self.link_proj(bag).unflatten(2, (2, self._views, LINK_WIDTH)).permute(2, 0, 3, 1, 4)
        links: Tensor = (first @ second.mT).float() * LINK_WIDTH**-0.5
        return links


def sinkhorn_match(weights: Tensor, last: Tensor, closing: Tensor, remaining: Tensor) -> tuple[Tensor, Tensor]:
    """For each word, the log odds that it comes next, and the log probability that it ends the sentence.

    Every remaining word needs one predecessor and one successor, but affinities score each pair alone. Sinkhorn
    normalisation scales them until each word is claimed once, which exposes a choice that would strand another word.

    `weights` are the exponentiated affinities [batch, views, first, second]. The rest broadcast to
    [batch, views, rows, words]: each word's affinity with the `last` word placed and with the sentence's end, and 1 for
    each word that is `remaining`.
    """
    following, ending = last.exp() * remaining, closing.exp()
    row_scale = remaining / (remaining @ weights.mT + ending + LOG_FLOOR)
    last_scale = 1 / following.sum(dim=3, keepdim=True)
    for _ in range(SINKHORN_ITERATIONS):
        column_scale = remaining / (row_scale @ weights + last_scale * following + FLOOR)
        end_scale = 1 / ((row_scale * ending).sum(dim=3, keepdim=True) + FLOOR)
        row_sums = column_scale @ weights.mT + end_scale * ending + FLOOR
        row_scale, last_scale = remaining / row_sums, 1 / ((following * column_scale).sum(dim=3, keepdim=True) + FLOOR)
    odds = last + last_scale.log() - (row_scale @ weights + LOG_FLOOR).log()
    return odds, (end_scale * ending / row_sums + LOG_FLOOR).log()


def neighbour_log_probability(affinities: Tensor) -> Tensor:
    """The log probability [batch] that `affinities` [batch, first, second] alone give to each word's neighbours."""
    own = torch.eye(affinities.shape[1], dtype=torch.bool, device=affinities.device)
    others = affinities.masked_fill(own, -torch.inf)
    after, before = others[:, :-1].log_softmax(dim=2), others[:, :, 1:].log_softmax(dim=1)
    return after.diagonal(1, 1, 2).sum(dim=1) + before.diagonal(0, 1, 2).sum(dim=1)


class BagScores(NamedTuple):
    """`affinities` [batch, views, first, second] say how well two words follow each other. `same` marks equal words.

    `opening` and `closing` [batch, views, 1, words] are each word's affinities with the sentence's two ends.
    """

    affinities: Tensor
    opening: Tensor
    closing: Tensor
    as_next: Tensor
    same: Tensor


class NGramScorer(nn.Module):
    """A small network that adds to each word's pointer logit, from n-gram counts and the transformer's states."""

    def __init__(self, width: int, orders: int, matching: bool) -> None:
        super().__init__()
        self.word_proj, self.rank_proj = nn.Linear(width, 3 * SCORER_WIDTH, bias=False), nn.Linear(1, 3 * SCORER_WIDTH)
        self.pair, self.affinity = nn.Linear(6, SCORER_WIDTH, bias=False), nn.Linear(SCORER_WIDTH, VIEWS)
        self.step, self.context = (
            nn.Linear(width, SCORER_WIDTH, bias=False),
            nn.Linear(2 * orders, SCORER_WIDTH, bias=False),
        )
        self.candidate, self.output = (
            nn.Linear(2 * orders + 3 * VIEWS + 1, SCORER_WIDTH),
            nn.Linear(SCORER_WIDTH, 1, bias=False),
        )
        self.matcher = SinkhornMatcher(width, 3 * SCORER_WIDTH, SCORER_WIDTH, VIEWS) if matching else None

    def read(self, bag: Tensor, words: Tensor, pairs: Tensor, identities: Tensor) -> BagScores:
        """What stays the same at every step. `words` are ids, which are also frequency ranks."""
        summary = self.word_proj(bag) + self.rank_proj(words[:, :, None].float().log1p() * LOG_SCALE - 1)
        as_first, as_second, as_next = summary.chunk(3, dim=2)
        hidden = (self.pair(level_features(pairs)) + as_first[:, :, None] + as_second[:, None]).relu()
        affinities = self.affinity(hidden).float().permute(0, 3, 1, 2)
        opening = closing = torch.zeros_like(affinities[:, :, :1])
        if self.matcher:
            affinities = affinities + self.matcher.links(bag)
            opening, closing = _soft_cap(self.matcher.boundary_proj(summary).float()).mT[:, :, None].chunk(2, dim=1)
        same = (identities[:, :, None] == identities[:, None]).float()
        return BagScores(_soft_cap(affinities), opening, closing, as_next, same)

    def forward(
        self, bag: BagScores, steps: Tensor, left: Tensor, levels: Tensor, context: Tensor, last: Tensor
    ) -> Tensor:
        """What to add to the logits [batch, rows, words].

        `levels` are those of each word coming next, and `context` those that the word just placed had. `last`
        [batch, views, rows, words] are that word's affinities.
        """
        with torch.autocast(left.device.type, enabled=False):
            weights, remaining = bag.affinities.exp() * (1 - bag.same[:, None]), left[:, None].float()
            # A word may follow the last one well, and yet be needed more after one that is still in the bag.
            predecessors, successors = ((remaining @ each + 1e-3).log() for each in (weights, weights.mT))
            matched = sinkhorn_match(weights, last, bag.closing, remaining) if self.matcher else (last - predecessors,)
            next_log_probability, copies = nn.functional.logsigmoid(matched[0]), (remaining @ bag.same[:, None]).log1p()
        hidden = self.candidate(
            torch.cat([level_features(levels), _log_features(last, next_log_probability, successors, copies)], dim=3)
        )
        hidden = hidden + bag.as_next[:, None] + (self.step(steps) + self.context(level_features(context)))[:, :, None]
        if self.matcher:
            hidden = hidden + self.matcher.feature_proj(_log_features(*matched))
        logits: Tensor = self.output(hidden.relu())[..., 0]
        return logits + next_log_probability[:, 0]


def _soft_cap(affinities: Tensor) -> Tensor:
    return AFFINITY_RANGE * (affinities / AFFINITY_RANGE).tanh()


def _log_features(*logarithms: Tensor) -> Tensor:
    return torch.cat(logarithms, dim=1).permute(0, 2, 3, 1) * LOG_SCALE
