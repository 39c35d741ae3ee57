"""The likeliest next whole words, found by best-first search over subword pieces."""

import heapq
import itertools
from functools import cached_property
from typing import Any

import numpy as np
import regex

from zoo.families.language_model.generation import Generator

# Scripts written without spaces, in which each piece counts as a word.
UNSPACED = regex.compile(r"[\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}\p{Tibetan}]")
WORD = regex.compile(r"\w+(?:[-'\u2019]\w+)*")
WORD_START = regex.compile(rf"(?:{WORD.pattern}[-'\u2019]?)?")
GOES_ON = regex.compile(r"[\w\-\ufffd]|['\u2019]\w")
EXPANSIONS_A_WORD = 40


class WordSearch:
    def __init__(self, generator: Generator) -> None:
        self._generator, self._tokenizer = generator, generator.tokenizer

    @cached_property
    def _texts(self) -> list[str]:
        return [piece.decode(errors="replace") for piece in self._tokenizer.pieces]

    @cached_property
    def _goes_on(self) -> np.ndarray:
        """Pieces that would make the word before them longer."""
        return np.array([bool(GOES_ON.match(text)) and not UNSPACED.match(text) for text in self._texts])

    @cached_property
    def _begins(self) -> np.ndarray:
        unspaced = [bool(UNSPACED.match(text)) for text in self._texts]
        return np.where(unspaced, True, self._generator.starts_word)

    def next_words(self, prompt: str, count: int) -> list[tuple[str, float]]:
        """A word's probability is that of its pieces, times that of a word boundary after them."""
        logits, state = self._generator.read(self._generator.context(prompt))
        # An entry is a finished word (no state) or a prefix, whose probability bounds that of every word under it.
        queue: list[tuple[float, int, str, int, Any]] = []
        tie_breaker = itertools.count()

        def push_pieces(prefix: str, probabilities: np.ndarray, state: Any) -> None:
            for piece in np.argsort(-probabilities)[: count * 8]:
                text = (prefix + self._texts[piece]).removeprefix(" ")
                if probabilities[piece] > 0 and WORD_START.fullmatch(text):
                    heapq.heappush(queue, (-float(probabilities[piece]), next(tie_breaker), text, int(piece), state))

        push_pieces("", _softmax(logits) * self._begins, state)
        words: dict[str, float] = {}
        expansions = 0
        while queue and len(words) < count:
            negated, _, text, piece, before = heapq.heappop(queue)
            if before is None or UNSPACED.search(text):
                words.setdefault(text, -negated)
            elif expansions < count * EXPANSIONS_A_WORD:
                expansions += 1
                logits, state = self._generator.read([piece], before)
                probabilities = -negated * _softmax(logits)
                if WORD.fullmatch(text):
                    heapq.heappush(
                        queue, (-float(probabilities[~self._goes_on].sum()), next(tie_breaker), text, piece, None)
                    )
                push_pieces(text, probabilities * (self._goes_on if text else ~self._generator.starts_word), state)
        return list(words.items())


def _softmax(logits: np.ndarray) -> np.ndarray:
    odds: np.ndarray = np.exp(logits - logits.max())
    return odds / odds.sum()  # type: ignore[no-any-return]
