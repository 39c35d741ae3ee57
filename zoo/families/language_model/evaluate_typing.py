"""Measuring completion by the keystrokes that it saves, and ranking by sentences with one word made wrong."""

import bisect
import heapq
import random
import sys
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from functools import cache
from typing import Protocol

import numpy as np
import regex

from zoo.errors import ZooError
from zoo.families.language_model.model import LanguageModel
from zoo.families.language_model.reading import LETTER, UNSPACED, last_word
from zoo.families.language_model.words import Words
from zoo.metrics.values import MetricValue, fraction, fraction_tolerance, ratio

SUGGESTIONS = 3
# Typing a sentence takes some fifty searches, so only a sample is typed.
TYPED_TEXTS, QUICK_TYPED_TEXTS, QUICK_RANKED_TEXTS = 50, 2, 10
WORD = regex.compile(rf"(?V1){LETTER}+(?:[-'\u2019]{LETTER}+)*")
# What counts as a word to drop, substitute or double: up to a space, or two letters of a script without spaces.
UNIT = regex.compile(rf"(?V1)\s*(?:(?:{UNSPACED.pattern}\p{{M}}*){{1,2}}|[\S--{UNSPACED.pattern}]+)")
MIN_UNITS = 4
FAULTS = "dropped", "substituted", "doubled"


class Completer(Protocol):
    def complete(self, prompts: str, k: int) -> Words: ...


class WordFrequencies:
    """The baseline for completion: the commonest words of a text that begin with what was typed."""

    def __init__(self, texts: Iterable[str]) -> None:
        self._counts = Counter[str]()
        for text in texts:
            self._counts.update(WORD.findall(text))
        self._words = sorted(self._counts)
        self._commonest = cache(self._find)

    def complete(self, prompts: str, k: int) -> Words:
        return self._commonest(last_word(prompts), k)

    def _find(self, typed: str, count: int) -> Words:
        first, end = (bisect.bisect_left(self._words, bound) for bound in (typed, typed + chr(sys.maxunicode)))
        counts = {word: self._counts[word] for word in self._words[first:end]}
        total = sum(counts.values())
        return [(word, counts[word] / total) for word in heapq.nlargest(count, counts, key=counts.__getitem__)]


def spread(texts: Sequence[str], count: int) -> Sequence[str]:
    """At most `count` of the texts, evenly spaced."""
    return texts[:: max(1, len(texts) // count)][:count]


def keystrokes(model: Completer, text: str) -> int:
    """The keys that typing the text takes. One key accepts a suggestion, with the space after it if there is one."""
    keys = len(text)
    for word in WORD.finditer(text):
        start, end = word.span()
        stop = end + 1 if text[end : end + 1] == " " else end
        # A suggestion that comes any later saves nothing.
        for place in range(start, stop - 1):
            if word[0] in dict(model.complete(text[:place], SUGGESTIONS)):
                keys -= stop - place - 1
                break
    return keys


def require_words(texts: Sequence[str]) -> None:
    if 2 * sum(len(UNSPACED.findall(text)) for text in texts) > sum(map(len, texts)):
        raise ZooError("Keystrokes are counted by words, and this text has no spaces. Remove the evaluation.")


def measure_completion(model: Completer, texts: Sequence[str], quick: bool) -> dict[str, MetricValue]:
    texts = spread(texts, QUICK_TYPED_TEXTS if quick else TYPED_TEXTS)
    lengths = np.array([len(text) for text in texts])
    saved = ratio(lengths - np.array([keystrokes(model, text) for text in texts]), lengths)
    # Rounding can tip a near tie, and so bring a suggestion a few letters sooner or later.
    return {"keystrokes_saved": saved._replace(tolerance=fraction_tolerance(max(1, int(lengths.sum()) // 4)))}


def with_faults(texts: Sequence[str]) -> list[tuple[str, ...]]:
    """Each text that is long enough, and then its copy with each of the `FAULTS` at a random word."""
    split = [units for text in texts if len(set(map(str.strip, units := UNIT.findall(f" {text}")))) >= MIN_UNITS]
    if not split:
        raise ZooError(f"Ranking is measured on sentences of {MIN_UNITS} or more words, and the text has none.")
    pool = [unit.strip() for units in split for unit in units]
    # Of Python's random methods, only this one is promised to stay the same between versions.
    draw = random.Random(0).random

    def versions(units: list[str]) -> Iterator[list[str]]:
        dropped, substituted, doubled = (int(draw() * len(units)) for _ in FAULTS)
        other = old = units[substituted].strip()
        while other == old:
            other = pool[int(draw() * len(pool))]
        yield units
        yield units[:dropped] + units[dropped + 1 :]
        yield [*units[:substituted], units[substituted].replace(old, other), *units[substituted + 1 :]]
        yield units[: doubled + 1] + units[doubled:]

    return [tuple("".join(version).strip() for version in versions(units)) for units in split]


def measure_ranking(model: LanguageModel, texts: Sequence[str], quick: bool) -> dict[str, MetricValue]:
    """How often the true sentence scores higher than its copy with each fault."""
    groups = with_faults(texts)[: QUICK_RANKED_TEXTS if quick else None]
    scores = dict(model.rank(text for group in groups for text in group))
    return {
        f"against_{fault}_word": fraction(sum(scores[group[0]] > scores[group[at]] for group in groups), len(groups))
        for at, fault in enumerate(FAULTS, start=1)
    }
