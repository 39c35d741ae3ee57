"""Looking ahead: every word that is left needs one word before it and one after it.

Affinities score each pair alone. Scaling them until each word is claimed once (Sinkhorn 1964) shows whether the word
just placed can have a follower without leaving another word stranded.
"""

import torch
from torch import Tensor, nn

LINK_WIDTH, ROUNDS = 32, 3
# These keep sums over no words at all from being zero.
FLOOR, LOG_FLOOR = 1e-4, 1e-3


class Matcher(nn.Module):
    """The weights that matching adds to a weigher."""

    def __init__(self, width: int, summary_width: int, clue_width: int, views: int) -> None:
        super().__init__()
        self._views = views
        self.linking = nn.Linear(width, 2 * views * LINK_WIDTH, bias=False)
        self.edges, self.clues = nn.Linear(summary_width, 2 * views), nn.Linear(2 * views, clue_width, bias=False)

    def links(self, bag: Tensor) -> Tensor:
        """What the words' own states add to their affinities [batch, views, first, second]."""
        first, second = self.linking(bag).unflatten(2, (2, self._views, LINK_WIDTH)).permute(2, 0, 3, 1, 4)
        links: Tensor = (first @ second.mT).float() * LINK_WIDTH**-0.5
        return links


def match(chances: Tensor, last: Tensor, closing: Tensor, remaining: Tensor) -> tuple[Tensor, Tensor]:
    """For each word, the log odds that it comes next, and the log chance that it ends the sentence.

    `chances` are [batch, views, first, second]. The rest are [batch, views, rows, words], or broadcast to that: the
    logarithms of the chances of following the word just placed and of coming last, and 1 for each word that is left.
    """
    following, ending = last.exp() * remaining, closing.exp()
    as_first = remaining / (remaining @ chances.mT + ending + LOG_FLOOR)
    as_last_placed = 1 / following.sum(dim=3, keepdim=True)
    for _ in range(ROUNDS):
        as_second = remaining / (as_first @ chances + as_last_placed * following + FLOOR)
        as_end = 1 / ((as_first * ending).sum(dim=3, keepdim=True) + FLOOR)
        offers = as_second @ chances.mT + as_end * ending + FLOOR
        as_first, as_last_placed = remaining / offers, 1 / ((following * as_second).sum(dim=3, keepdim=True) + FLOOR)
    odds = last + as_last_placed.log() - (as_first @ chances + LOG_FLOOR).log()
    return odds, (as_end * ending / offers + LOG_FLOOR).log()


def neighbours(affinities: Tensor) -> Tensor:
    """The log probability [batch] that `affinities` [batch, first, second] alone give to each word's neighbours."""
    own = torch.eye(affinities.shape[1], dtype=torch.bool, device=affinities.device)
    others = affinities.masked_fill(own, -torch.inf)
    after, before = others[:, :-1].log_softmax(dim=2), others[:, :, 1:].log_softmax(dim=1)
    return after.diagonal(1, 1, 2).sum(dim=1) + before.diagonal(0, 1, 2).sum(dim=1)
