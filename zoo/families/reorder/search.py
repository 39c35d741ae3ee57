"""Batched beam search over the orders of bags of words, with threshold pruning.

Minimum Bayes risk decoding (Kumar and Byrne 2004) then picks the order that agrees most with the rest of the beam.
"""

from typing import NamedTuple, Protocol

import torch
from torch import Tensor

from zoo.families.reorder.network import earlier_copies, first_copies


class Bags(NamedTuple):
    """Bags of words, padded to the largest. `features` are [batch, words, columns], and the rest [batch, words].

    Equal words share `identities`, and `real` is false at padding. A word may be placed only `after` the one at that
    position, unless that is its own.
    """

    features: Tensor
    identities: Tensor
    real: Tensor
    after: Tensor


class Hypotheses(NamedTuple):
    """The beams of all the bags, with one row for each hypothesis, so that a pruned one costs nothing.

    A row belongs to one of the `bags`, and continues one of the previous step's rows, its parent. `orders`
    [rows, steps] are the words that it has placed. Of the words `left` [rows, words], those `allowed` may come next.
    """

    bags: Tensor
    parents: Tensor
    orders: Tensor
    left: Tensor
    allowed: Tensor


class Scorer(Protocol):
    def __call__(self, rows: Hypotheses, /) -> Tensor:
        """The log probability [rows, words] that each word comes next. It is called once for each step, in order."""


def beam_search(scorer: Scorer, bags: Bags, beam: int, margin: float | None, wanted: int) -> tuple[Tensor, Tensor]:
    """Orders [batch, beam, words] and their log probabilities, the best first. Spare rows have minus infinity.

    A hypothesis is pruned when it falls more than `margin` behind the last of the `wanted` best.
    """
    (batch, width), copies, counts = bags.real.shape, earlier_copies(bags.identities), bags.real.sum(dim=1)
    owners = parents = torch.arange(batch, device=counts.device)
    ranks, orders, left = torch.zeros_like(owners), owners.new_zeros((batch, 0)), bags.real
    totals = torch.zeros((batch, 1), device=counts.device)
    for step in range(width):
        allowed = first_copies(left[:, None], copies[owners])[:, 0]
        searched = allowed & first_copies(left[:, None], bags.after[owners])[:, 0]
        scores = scorer(Hypotheses(owners, parents, orders, left, allowed)).masked_fill(~searched, -torch.inf)
        # A finished sentence goes on through its padding, at no cost.
        scores[:, step].masked_fill_(counts[owners] <= step, 0)
        candidates = totals.new_full((*totals.shape, width), -torch.inf)
        candidates[owners, ranks] = totals[owners, ranks, None] + scores
        # A stable sort, so that a tie goes the same way in any batch.
        totals, best = (part[:, :beam] for part in candidates.flatten(1).sort(dim=1, descending=True, stable=True))
        if margin is not None:
            # With one word or none to place, a hypothesis needs no more work, and still has a say in the choice.
            behind = (totals < totals[:, :wanted][:, -1:] - margin) & (counts[:, None] > step + 2)
            totals = totals.masked_fill(behind, -torch.inf)
        first_rows = (ranks == 0).nonzero()[:, 0]
        owners, ranks = totals.isfinite().nonzero().unbind(1)
        kept = best[owners, ranks]
        parents, chosen = first_rows[owners] + kept // width, kept[:, None] % width
        orders, left = torch.cat([orders[parents], chosen], dim=1), left[parents].scatter(1, chosen, False)
    padded = orders.new_zeros((*totals.shape, width))
    padded[owners, ranks] = orders
    return padded, totals


def expected_overlaps(sentences: Tensor, characters: Tensor, totals: Tensor) -> Tensor:
    """For each row of a beam, the expected length of its longest common substring with a row drawn from that beam.

    `sentences` [batch, beam, words] are word identities, and `characters` their lengths with a space.
    """
    length = longest = torch.zeros_like(sentences[:, :, None].expand(-1, -1, sentences.shape[1], -1))
    for word, size in zip(sentences.unbind(2), characters.unbind(2), strict=True):
        same = word[:, :, None, None] == sentences[:, None]
        length = same * (torch.nn.functional.pad(length, (1, -1)) + size[:, :, None, None])
        longest = torch.maximum(longest, length)
    expected = (longest.amax(dim=3) * totals.softmax(dim=1)[:, None]).sum(dim=2)
    return expected.masked_fill(totals.isinf(), -1)
