"""Lexical normalisation: the standard words that an informal spelling may stand for.

This is a noisy channel model (Kernighan, Church and Gale 1990). A reading's probability is that of its words in
standard text, times that of each habit of typing which leads from them to the spelling. The habits are general: the
recipe's rules, letters that may be dropped, and a missing space. No list of pairs is used.
"""

import heapq
import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from typing import TypeVar

import numpy as np

from zoo.families.word_vectors.config import Respelling

Reading = tuple[str, ...]
Key = TypeVar("Key")
# The most rewritten forms of a spelling that are followed, that are also tried as two words, and the most readings.
BEAM, SPLIT_FORMS, READINGS = 16, 3, 6
# A short skeleton fits hundreds of words, of which only the most frequent are ever shortened so far.
WORDS_PER_SKELETON = 24
MIN_LETTERS = 2
# The rival of every reading: that the spelling is a word of its own, made of letters at random.
NEW_WORD, NEW_LETTER = 0.05, 1 / 11
# Few real words have no letter that could be dropped, such as a vowel.
NEW_SKELETON = 0.002


class Respeller:
    """`counts` has the count of each of the `words` in standard text."""

    def __init__(self, settings: Respelling, words: Sequence[str], counts: np.ndarray) -> None:
        self._settings, self._total = settings, max(1, int(counts.sum()))
        self._counts: dict[str, int] = dict(zip(words, counts.tolist(), strict=True))

    def frequency(self, word: str) -> float:
        return self._counts.get(word, 0) / self._total

    def as_typed(self, typed: str) -> float:
        """The probability that `typed` stands for nothing but itself."""
        prior = NEW_SKELETON if self._droppable and self._skeleton(typed) == typed else NEW_WORD
        return self.frequency(typed) + prior * NEW_LETTER ** (len(typed) + 1)

    def readings(self, typed: str) -> dict[Reading, float]:
        """The likeliest readings other than the spelling itself, each of one or two words, with their probabilities."""
        found: dict[Reading, float] = {}
        for place, (form, probability) in enumerate(self._rewritten(typed).items()):
            for reading, rest in self._read(form, place < SPLIT_FORMS):
                if typed not in reading:
                    found[reading] = max(found.get(reading, 0), probability * rest)
        return _likeliest(found, READINGS)

    def posteriors(self, typed: str) -> dict[Reading, float]:
        """How likely each reading is to be what was meant. What is left of 1 is for the spelling as a word itself."""
        readings = self.readings(typed)
        total = self.as_typed(typed) + sum(readings.values())
        return {reading: probability / total for reading, probability in readings.items()}

    def meant_frequency(self, typed: str) -> float:
        """The expected frequency of the word that was meant, or of the rarer of two."""
        return sum(share * min(map(self.frequency, reading)) for reading, share in self.posteriors(typed).items())

    def _rewritten(self, typed: str) -> dict[str, float]:
        """The forms that come of applying any of the rules, in their order. The likeliest is first."""
        forms = {typed: 1.0}
        for pattern, by, rate in self._rules:
            for form, probability in list(forms.items()):
                if (new := pattern.sub(by, form)) != form:
                    forms[new] = max(forms.get(new, 0), probability * rate)
            if len(forms) > BEAM:
                forms = _likeliest(forms, BEAM)
        return _likeliest(forms, BEAM)

    def _read(self, form: str, may_split: bool) -> Iterator[tuple[Reading, float]]:
        if " " in form:
            left, right = form.split(" ", 1)
            yield from self._read_two(left, right, 1.0)
            return
        yield from (((word,), probability) for word, probability in self._restored(form).items())
        if may_split and self._settings.merged_words:
            for cut in range(MIN_LETTERS, len(form) - MIN_LETTERS + 1):
                # Letters can be put back into almost any two halves, so one of them must be whole.
                if self._counts.get(form[:cut]) or self._counts.get(form[cut:]):
                    yield from self._read_two(form[:cut], form[cut:], self._settings.merged_words)

    def _read_two(self, left: str, right: str, probability: float) -> Iterator[tuple[Reading, float]]:
        if (firsts := self._restored(left)) and (seconds := self._restored(right)):
            first, second = max(firsts, key=firsts.__getitem__), max(seconds, key=seconds.__getitem__)
            yield (first, second), probability * firsts[first] * seconds[second]

    def _restored(self, form: str) -> dict[str, float]:
        """The words that give `form` when some of their droppable letters, or none, are left out."""
        if len(form) < MIN_LETTERS:
            return {}
        longer = self._by_skeleton.get(self._skeleton(form), ())
        words = [word for word in longer if len(word) > len(form) and _is_subsequence(form, word)]
        if self._counts.get(form):
            words.append(form)
        return {word: self.frequency(word) * self._settings.dropped_letter ** (len(word) - len(form)) for word in words}

    def _skeleton(self, word: str) -> str:
        for pattern in self._droppable:
            word = pattern.sub("", word)
        return word

    # These are made at the first unseen word, so that loading stays quick.
    @cached_property
    def _by_skeleton(self) -> dict[str, list[str]]:
        index = defaultdict(list)
        for word in sorted(filter(self._counts.get, self._counts), key=self._counts.__getitem__, reverse=True):
            index[self._skeleton(word)].append(word)
        return {skeleton: words[:WORDS_PER_SKELETON] for skeleton, words in index.items()}

    @cached_property
    def _rules(self) -> list[tuple[re.Pattern[str], str, float]]:
        return [(re.compile(rule.pattern), rule.by, rule.probability) for rule in self._settings.rules]

    @cached_property
    def _droppable(self) -> list[re.Pattern[str]]:
        return [re.compile(pattern) for pattern in self._settings.droppable]


def _likeliest(probabilities: Mapping[Key, float], count: int) -> dict[Key, float]:
    return dict(heapq.nlargest(count, probabilities.items(), key=lambda item: item[1]))


def _is_subsequence(short: str, long: str) -> bool:
    letters = iter(long)
    return all(letter in letters for letter in short)
