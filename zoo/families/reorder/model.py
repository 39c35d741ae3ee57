"""The reorderer that `zoo.load` returns: a pointer network with beam search and minimum Bayes risk decoding."""

from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import NamedTuple, overload

import numpy as np
import torch
from torch import Tensor

from zoo.errors import ZooError
from zoo.families.reorder.config import MAX_BEAM, Decoding
from zoo.families.reorder.features import Vocabulary
from zoo.families.reorder.network import PointerNetwork
from zoo.families.reorder.search import PointerScorer, Scorer, beam_search, expected_overlaps
from zoo.texts import chunks, require_count, text_chunks

# The positions that the KV cache holds at once.
CPU_POSITIONS, GPU_POSITIONS = 8000, 200_000


class Alternative(NamedTuple):
    """`probability` is among all the orders of the same words."""

    text: str
    probability: float


class SearchResult(NamedTuple):
    """The order that decoding chose, and the whole beam with the likeliest first."""

    chosen: str
    alternatives: list[Alternative]


class BeamReorderer(ABC):
    """Orders words by beam search. Subclasses say how a next word is scored."""

    def __init__(self, vocabulary: Vocabulary, max_words: int, decoding: Decoding, device: torch.device) -> None:
        self.vocabulary, self.max_words, self._decoding, self._device = vocabulary, max_words, decoding, device

    @abstractmethod
    def _scorer(self, features: Tensor, identities: Tensor, beam: int) -> Scorer: ...

    @overload
    def reorder(self, texts: str) -> str: ...  # type: ignore[overload-overlap]
    @overload
    def reorder(self, texts: Iterable[str]) -> list[str]: ...
    def reorder(self, texts: str | Iterable[str]) -> str | list[str]:
        """Each text's words, exactly as typed, in their best order."""
        found = [each.chosen for each in self._search(texts, self._decoding.beam)]
        return found[0] if isinstance(texts, str) else found

    @overload
    def n_best(self, texts: str, n: int = 5) -> list[Alternative]: ...  # type: ignore[overload-overlap]
    @overload
    def n_best(self, texts: Iterable[str], n: int = 5) -> list[list[Alternative]]: ...
    def n_best(self, texts: str | Iterable[str], n: int = 5) -> list[Alternative] | list[list[Alternative]]:
        """Up to `n` distinct orders, the likeliest first."""
        require_beam("n", n)
        found = [each.alternatives[:n] for each in self._search(texts, max(n, self._decoding.beam))]
        return found[0] if isinstance(texts, str) else found

    def _search(self, texts: str | Iterable[str], beam: int) -> Iterator[SearchResult]:
        positions = CPU_POSITIONS if self._device.type == "cpu" else GPU_POSITIONS
        for chunk in text_chunks(texts):
            bags = [self.bag(text, f"The text that begins '{text.strip()[:40]}'") for text in chunk]
            by_count = defaultdict(list)
            found: dict[int, SearchResult] = {}
            for index, bag in enumerate(bags):
                by_count[len(bag)].append(index)
            for count, indexes in by_count.items():
                for rows in chunks(indexes, max(1, positions // max(1, count * (1 + beam)))):
                    found |= dict(zip(rows, self._search_same_length([bags[row] for row in rows], beam), strict=True))
            yield from (found[index] for index in range(len(bags)))

    def bag(self, text: str, subject: str = "The text") -> list[str]:
        """The text's words, sorted so that every shuffle is the very same computation."""
        if len(words := text.split(maxsplit=self.max_words)) > self.max_words:
            raise ZooError(
                f"{subject} has more than {self.max_words} words, which is this model's limit. "
                "Give one sentence at a time."
            )
        return sorted(words)

    @torch.no_grad()
    def _search_same_length(self, bags: list[list[str]], beam: int) -> list[SearchResult]:
        if len(bags[0]) < 2:
            return [SearchResult("".join(bag), [Alternative("".join(bag), 1.0)]) for bag in bags]
        features = torch.from_numpy(np.stack([self.vocabulary.features(bag) for bag in bags])).to(self._device)
        identities = torch.tensor([list(map(bag.index, bag)) for bag in bags], device=self._device)
        orders, totals = beam_search(self._scorer(features, identities, beam), identities, beam)
        choices = [0] * len(bags)
        if self._decoding.choice == "expected-score":
            characters = torch.tensor([[len(word) + 1 for word in bag] for bag in bags], device=self._device)
            ordered = (part[:, None].expand_as(orders).gather(2, orders) for part in (identities, characters))
            choices = expected_overlaps(next(ordered), next(ordered), totals).argmax(dim=1).tolist()
        found = []
        for bag, rows, scores, choice in zip(bags, orders.tolist(), totals.tolist(), choices, strict=True):
            alternatives = [
                Alternative(" ".join(bag[position] for position in row), float(np.exp(score)))
                for row, score in zip(rows, scores, strict=True)
                if score > -np.inf
            ]
            found.append(SearchResult(alternatives[choice].text, alternatives))
        return found


class Reorderer(BeamReorderer):
    """Puts the words of a sentence back in order, with a pointer network."""

    reference: str | None = None

    def __init__(self, network: PointerNetwork, vocabulary: Vocabulary, decoding: Decoding) -> None:
        super().__init__(vocabulary, network.settings.max_words, decoding, network.starts.device)
        self.network = network

    def __repr__(self) -> str:
        return f"Reorderer({self.reference!r}, max_words={self.max_words}, beam={self._decoding.beam})"

    def _scorer(self, features: Tensor, identities: Tensor, beam: int) -> Scorer:
        return PointerScorer(self.network, features, identities, beam)


def require_beam(name: str, value: int) -> None:
    require_count(name, value, 1)
    if value > MAX_BEAM:
        raise ZooError(f"'{name}' can be at most {MAX_BEAM}, not {value}.")
