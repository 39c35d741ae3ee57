"""Deobfuscation: undoing the ways in which people hide a word from a filter.

These are homoglyphs, leetspeak, and letters that are repeated, masked or spaced out. Saved models rely on exactly this
behaviour.
"""

import itertools
import math
import re
from collections import defaultdict
from collections.abc import Sequence

LEETSPEAK = {
    "0": "o",
    "1": "il",
    "3": "e",
    "4": "a",
    "5": "s",
    "7": "t",
    "8": "b",
    "@": "a",
    "$": "s",
    "!": "i",
    "|": "il",
}
SPACED = re.compile(r"(?<![\w'])[a-z0134@$!]([ .\-_*/]|\. )[a-z0134@$!](?:\1[a-z0134@$!](?![\w']))+")
EDGES = re.compile(r"""([("'\[*_]*+)(.*?)((?:'s)?[.,!?:;)"'\]_]*)""")
CLOSING, TRIPLED = ".,!?:;)\"']_", re.compile(r"([a-z])\1\1+")
# Ordinals, decades, units and codes such as A55 have digits for a reason.
MEANINGFUL_DIGITS = re.compile(r"[\d.,$]+(?:st|nd|rd|th|s|[ap]m|[a-z])?|[a-z]\d+")
# A hash, or digits with a single letter: too little of it is spelled out to be a disguised word.
CODE = re.compile(r"[a-f]*\d[a-f\d]*|\d*[a-z]\d*")

LONGEST_WORD, MAX_READINGS = 24, 16
WORD_COST, STRAY_LETTER_COST = 4.0, 20.0


class Lexicon:
    """Known words, from the commonest down."""

    def __init__(self, words: Sequence[str]) -> None:
        self.ranks = {word: rank for rank, word in enumerate(words)}

    def __contains__(self, word: str) -> bool:
        return word in self.ranks

    def segment(self, letters: str) -> list[str]:
        """Word segmentation: the likeliest words in a run of letters, and single letters where there are none."""
        # For each end: the cost of the best reading up to it, and where its last word starts.
        best = [(0.0, 0)]
        for end in range(1, len(letters) + 1):
            starts = range(max(0, end - LONGEST_WORD), end)
            best.append(min((best[start][0] + self._cost(letters[start:end]), start) for start in starts))
        words, end = [], len(letters)
        while end:
            words.append(letters[best[end][1] : end])
            end = best[end][1]
        return words[::-1]

    def _cost(self, word: str) -> float:
        if len(word) == 1 and word not in "aiu":
            return STRAY_LETTER_COST
        return WORD_COST + math.log(1 + self.ranks[word]) if word in self.ranks else STRAY_LETTER_COST * len(word) ** 2


class Deobfuscator:
    """Changes a word only into one that the `lexicon` knows. With `keep_codes`, it leaves what looks like a code."""

    def __init__(self, lexicon: Lexicon, keep_codes: bool) -> None:
        self._lexicon, self._ranks, self._keep_codes = lexicon, lexicon.ranks, keep_codes
        self._by_shape: dict[tuple[str, int], list[str]] = defaultdict(list)
        for word in lexicon.ranks:
            self._by_shape[word[:1], len(word)].append(word)

    def join_spaced(self, text: str) -> str:
        return SPACED.sub(self._joined, text)

    def deobfuscate(self, chunk: str) -> str:
        """`chunk` is lower-case text between spaces."""
        if chunk in self._ranks or len(chunk) > 4 * LONGEST_WORD:
            return chunk
        # Most chunks are only letters and a closing mark, in which nothing but a repeated letter can be a disguise.
        if (chunk.rstrip(CLOSING).isalpha() and not TRIPLED.search(chunk)) or not (parts := EDGES.fullmatch(chunk)):
            return chunk
        before, word, after = parts.groups()
        if len(word) < 3 or word in self._ranks or MEANINGFUL_DIGITS.fullmatch(word) or not re.search("[a-z]", word):
            return chunk
        if (word.startswith("@") and word[1:] in self._ranks) or (self._keep_codes and CODE.fullmatch(word)):
            return chunk
        known = [found for reading in self._readings(word) if (found := self._match(reading))]
        return before + min(known, key=self._ranks.__getitem__) + after if known else chunk

    def _readings(self, word: str) -> list[str]:
        if not all(part in self._ranks for part in re.split("[._-]+", word)):
            word = re.sub("[._-]+", "", word)
        letters = itertools.product(*(LEETSPEAK.get(character, character) for character in word))
        spelled = ["".join(each) for each in itertools.islice(letters, MAX_READINGS)]
        return [TRIPLED.sub(kept, each) for each in spelled for kept in (r"\1\1", r"\1")]

    def _match(self, word: str) -> str | None:
        if "*" not in word:
            return word if word in self._ranks else None
        candidates = self._by_shape.get((word[0], len(word)), ())
        return next((each for each in candidates if all(a in ("*", b) for a, b in zip(word, each, strict=True))), None)

    def _joined(self, found: re.Match[str]) -> str:
        """The likeliest words in a run of single letters."""
        typed = found[0][:: 1 + len(found[1])]
        if sum(map(str.isalpha, typed)) < 2:
            return found[0]
        letters = "".join(LEETSPEAK.get(character, character)[0] for character in typed)
        words, start = [], 0
        for word in self._lexicon.segment(letters):
            words.append(word if len(word) > 1 else typed[start])
            start += len(word)
        return " ".join(words)
