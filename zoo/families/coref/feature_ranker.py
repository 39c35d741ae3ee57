"""A ranker over a few Boolean features of each pair of mentions."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from zoo.data.coreference import Document
from zoo.families.coref.config import Shape
from zoo.families.coref.model import Resolver
from zoo.families.coref.pairs import BASIC_FEATURES, basic_features, candidates
from zoo.families.coref.tagger import Tagger
from zoo.families.coref.traits import Traits

MARGIN = 1.0
PAIRS_AT_ONCE = 100_000


class Marked(NamedTuple):
    """A document's mentions, their `candidates` [mentions, candidates] and their true entities."""

    traits: Traits
    candidates: Tensor
    entities: Tensor

    def truth(self) -> Tensor:
        """[mentions, 1 + candidates]: the right choices, of which the first is to start a new entity."""
        right = (self.candidates >= 0) & (self.entities[self.candidates] == self.entities[:, None])
        return torch.cat([~right.any(dim=1, keepdim=True), right], dim=1)


class FeatureRanker(nn.Module):
    def __init__(self, shape: Shape) -> None:
        super().__init__()
        self.shape = shape
        self.layers = nn.Sequential(
            nn.Linear(BASIC_FEATURES, shape.pair_width), nn.Tanh(), nn.Linear(shape.pair_width, 1)
        )

    def scores(self, traits: Traits, rows: Tensor, earlier: Tensor) -> Tensor:
        """[rows, 1 + candidates]"""
        choices = torch.cat([rows[:, None], earlier], dim=1)
        scores: Tensor = self.layers(basic_features(traits.at(rows[:, None]), traits.at(choices)).float())
        return scores[..., 0].float().masked_fill(choices < 0, -torch.inf)

    def forward(self, documents: Sequence[Marked]) -> Tensor:
        """The mean loss for a mention."""
        losses = [
            hinge(self.scores(each.traits, each.traits.place, each.candidates), each.truth()) for each in documents
        ]
        return torch.cat(losses).mean()


def hinge(scores: Tensor, truth: Tensor) -> Tensor:
    """For each row, how far its best true choice is from beating its best false one by the margin."""
    best_true, best_false = (scores.masked_fill(wrong, -torch.inf).amax(dim=1) for wrong in (~truth, truth))
    return (MARGIN + best_false - best_true).relu()


def row_groups(earlier: Tensor) -> tuple[Tensor, ...]:
    """The rows of `earlier`, so many at a time that memory does not grow with the text."""
    return torch.split(torch.arange(len(earlier), device=earlier.device), max(1, PAIRS_AT_ONCE // earlier.shape[1]))


class FeatureResolver(Resolver):
    def __init__(self, tagger: Tagger, network: FeatureRanker) -> None:
        super().__init__(tagger)
        self.network = network

    @torch.no_grad()
    def link(self, document: Document) -> np.ndarray:
        device, traits = next(self.network.parameters()).device, self.traits(document)
        earlier, traits = candidates(traits, self.network.shape.nearest).to(device), traits.to(device)
        # Many pairs have the same features. Rounding makes their tie exact, and the nearest then wins.
        best = [
            self.network.scores(traits, rows, earlier[rows]).round(decimals=4).argmax(dim=1)
            for rows in row_groups(earlier)
        ]
        choices = torch.cat([traits.place[:, None], earlier], dim=1)
        return choices[traits.place, torch.cat(best)].cpu().numpy()
