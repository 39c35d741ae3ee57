"""The reorderer that `zoo.load` returns: a pointer network with beam search and minimum Bayes risk decoding."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator
from itertools import islice, pairwise
from typing import NamedTuple, TypeVar, overload

import numpy as np
import torch
from torch import Tensor

from zoo.errors import ZooError
from zoo.families.reorder.config import MAX_BEAM, Decoding
from zoo.families.reorder.features import COLUMNS, Vocabulary
from zoo.families.reorder.network import PointerNetwork
from zoo.families.reorder.pointer_scorer import PointerScorer
from zoo.families.reorder.search import Bags, Scorer, beam_search, expected_overlaps
from zoo.families.reorder.twins import find_twins, swaps
from zoo.texts import require_count, text_chunks

# The positions that the KV cache holds at once.
CPU_POSITIONS, GPU_POSITIONS = 8000, 200_000
# A narrower beam gets batches no larger than this one's, since reading the bags takes memory too.
NARROWEST_BEAM = 8
Answer = TypeVar("Answer")


class Alternative(NamedTuple):
    """`probability` is among all the orders of the same words."""

    text: str
    probability: float


class SearchResult(NamedTuple):
    """The `orders` [batch, beam, words] of some `bags`, with the likeliest first, and their log probabilities."""

    bags: list[list[str]]
    twins: list[list[list[str]]]
    identities: Tensor
    orders: Tensor
    totals: Tensor


class BeamReorderer(ABC):
    """Orders words by beam search. Subclasses say how a next word is scored."""

    def __init__(self, vocabulary: Vocabulary, max_words: int, decoding: Decoding, device: torch.device) -> None:
        self.vocabulary, self.max_words, self._decoding, self._device = vocabulary, max_words, decoding, device

    @abstractmethod
    def _scorer(self, bags: Bags, beam: int) -> Scorer: ...

    @overload
    def reorder(self, texts: str) -> str: ...  # type: ignore[overload-overlap]
    @overload
    def reorder(self, texts: Iterable[str]) -> list[str]: ...
    def reorder(self, texts: str | Iterable[str]) -> str | list[str]:
        """Each text's words, exactly as typed, in their best order."""
        found = list(self._search(texts, 1, self._choose))
        return found[0] if isinstance(texts, str) else found

    @overload
    def n_best(self, texts: str, n: int = 5) -> list[Alternative]: ...  # type: ignore[overload-overlap]
    @overload
    def n_best(self, texts: Iterable[str], n: int = 5) -> list[list[Alternative]]: ...
    def n_best(self, texts: str | Iterable[str], n: int = 5) -> list[Alternative] | list[list[Alternative]]:
        """Up to `n` distinct orders, the likeliest first."""
        require_beam("n", n)
        found = list(self._search(texts, n, lambda result: _alternatives(result, n)))
        return found[0] if isinstance(texts, str) else found

    def _search(
        self, texts: str | Iterable[str], wanted: int, answer: Callable[[SearchResult], list[Answer]]
    ) -> Iterator[Answer]:
        beam = max(wanted, self._decoding.beam)
        words = (CPU_POSITIONS if self._device.type == "cpu" else GPU_POSITIONS) // (1 + max(beam, NARROWEST_BEAM))
        for chunk in text_chunks(texts):
            bags = [self.bag(text, f"The text that begins '{text.strip()[:40]}'") or [""] for text in chunk]
            waiting = sorted(range(len(bags)), key=lambda index: -len(bags[index]))
            found: dict[int, Answer] = {}
            while waiting:
                size = max(1, words // len(bags[waiting[0]]))
                rows, waiting = waiting[:size], waiting[size:]
                found |= zip(rows, answer(self._search_batch([bags[row] for row in rows], beam, wanted)), strict=True)
            yield from (found[index] for index in range(len(bags)))

    def bag(self, text: str, subject: str = "The text") -> list[str]:
        """The text's words, sorted so that every shuffle is the very same computation."""
        if len(words := text.split(maxsplit=self.max_words)) > self.max_words:
            raise ZooError(
                f"{subject} has more than {self.max_words} words, which is this model's limit. "
                "Give one sentence at a time."
            )
        return sorted(words)

    @torch.inference_mode()
    def _search_batch(self, bags: list[list[str]], beam: int, wanted: int) -> SearchResult:
        counts = np.array(list(map(len, bags)))
        real = np.arange(counts.max()) < counts[:, None]
        features, identities = np.zeros((*real.shape, len(COLUMNS)), np.int32), np.full(real.shape, -1)
        features[real] = self.vocabulary.features([word for bag in bags for word in bag])
        identities[real] = [bag.index(word) for bag in bags for word in bag]
        twins = [find_twins(bag, rows[: len(bag)]) for bag, rows in zip(bags, features, strict=True)]
        after = np.indices(real.shape)[1]
        for bag, groups, row in zip(bags, twins, after, strict=True):
            for first, second in (pair for group in groups for pair in pairwise(group)):
                row[bag.index(second)] = bag.index(first)
        padded = Bags(*(torch.from_numpy(part).to(self._device) for part in (features, identities, real, after)))
        orders, totals = beam_search(self._scorer(padded, beam), padded, beam, self._decoding.margin, wanted)
        return SearchResult(bags, twins, padded.identities, orders, totals)

    def _choose(self, result: SearchResult) -> list[str]:
        bags, _, identities, orders, totals = result
        choices = [0] * len(bags)
        if self._decoding.choice == "expected-score":
            characters = torch.zeros_like(identities)
            characters[identities >= 0] = identities.new_tensor([len(word) + 1 for bag in bags for word in bag])
            ordered = (part.int()[:, None].expand_as(orders).gather(2, orders) for part in (identities, characters))
            choices = expected_overlaps(next(ordered), next(ordered), totals).argmax(dim=1).tolist()
        chosen = orders[range(len(bags)), choices].tolist()
        return [" ".join(_in_order(bag, order)) for bag, order in zip(bags, chosen, strict=True)]


def _in_order(bag: list[str], order: list[int]) -> list[str]:
    return [bag[position] for position in order[: len(bag)]]


def _alternatives(result: SearchResult, n: int) -> list[list[Alternative]]:
    found, best = [], (result.orders[:, :n].tolist(), result.totals[:, :n].tolist())
    for bag, twins, orders, totals in zip(result.bags, result.twins, *best, strict=True):
        alternatives = (
            Alternative(text, float(np.exp(total)))
            for order, total in zip(orders, totals, strict=True)
            if total > -np.inf
            for text in swaps(_in_order(bag, order), twins)
        )
        found.append(list(islice(alternatives, n)))
    return found


class Reorderer(BeamReorderer):
    """Puts the words of a sentence back in order, with a pointer network."""

    reference: str | None = None

    def __init__(self, network: PointerNetwork, vocabulary: Vocabulary, decoding: Decoding) -> None:
        super().__init__(vocabulary, network.settings.max_words, decoding, network.starts.device)
        self.network = network

    def __repr__(self) -> str:
        margin = f", margin={self._decoding.margin}" if self._decoding.margin else ""
        return f"Reorderer({self.reference!r}, max_words={self.max_words}, beam={self._decoding.beam}{margin})"

    def _scorer(self, bags: Bags, beam: int) -> Scorer:
        return PointerScorer(self.network, bags, beam)


def require_beam(name: str, value: int) -> None:
    require_count(name, value, 1)
    if value > MAX_BEAM:
        raise ZooError(f"'{name}' can be at most {MAX_BEAM}, not {value}.")
