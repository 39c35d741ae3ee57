"""What the network is told about a word. Saved models rely on exactly these features."""

import unicodedata
import zlib
from collections.abc import Sequence

import numpy as np
import regex

WORDS = "words.json"
PLAIN_WORD = regex.compile(r"[\p{L}\p{M}\p{N}']+")
EDGES = regex.compile(r"(?s)([^\p{L}\p{M}\p{N}]*+).*?([^\p{L}\p{M}\p{N}]{0,4})")
OPENINGS, CLOSINGS = ("([", '"\u201c\u2018\u00ab', "$\u00a3\u20ac"), (".!?\u0964\u061f", ",\u060c", ";:", "%")
# The columns of a word's features. In each, 0 is what a plain, unknown word has.
WORD, ENDING, LAST_LETTERS, BEGINNING, FORM, CASE, OPENING, CLOSING = COLUMNS = range(8)
FORMS, CASES = 16, 4
LONGEST_READ = 100


def plain_words(text: str) -> list[str]:
    """The words in lower case, with no punctuation but the apostrophe."""
    words: list[str] = PLAIN_WORD.findall(unicodedata.normalize("NFC", text).lower().replace("\u2019", "'"))
    return words


def feature_sizes(words: int, affixes: int) -> list[int]:
    return [words + 1, affixes, affixes // 4 + 1, affixes, FORMS, CASES, len(OPENINGS) + 2, 3 * (len(CLOSINGS) + 1)]


class Vocabulary:
    """A word that is not in `words` is still known by its letters, capitals and punctuation."""

    def __init__(self, words: Sequence[str], affixes: int) -> None:
        self.words, self.sizes = words, feature_sizes(len(words), affixes)
        self.ids = {word: index for index, word in enumerate(words, start=1)}

    def features(self, typed: Sequence[str]) -> np.ndarray:
        """[words, columns]"""
        return np.array([self._describe(word[-LONGEST_READ:]) for word in typed], np.int32).reshape(-1, len(COLUMNS))

    def _describe(self, typed: str) -> tuple[int, ...]:
        parts = plain_words(typed)
        # In "well-known", the last part says most about where the whole goes.
        last, first = (parts[-1], parts[0]) if parts else (typed, typed)
        before, after = EDGES.fullmatch(typed).groups()
        digits = min(len(last), 5) if last.isdigit() else 6 * any(map(str.isdigit, last)) if parts else 7
        letters = [letter for letter in typed if letter.isalpha()]
        capitals = sum(map(str.isupper, letters))
        case = 0 if not capitals else 3 if not letters[0].isupper() else 2 if capitals == len(letters) > 1 else 1
        enclosed = 1 if set(after) & set(")]") else 2 * bool(set(after) & set('"\u201d\u00bb'))
        return (
            self.ids.get(last, 0),
            _bucket(last[-3:], self.sizes[ENDING]),
            _bucket(last[-2:], self.sizes[LAST_LETTERS]),
            _bucket(first[:3], self.sizes[BEGINNING]),
            2 * digits + (len(parts) > 1),
            case,
            _kind(before, OPENINGS) or (len(OPENINGS) + 1) * bool(before.strip("'")),
            3 * _kind(after if parts else before, CLOSINGS) + enclosed,
        )


def _bucket(letters: str, count: int) -> int:
    return zlib.crc32(letters.encode()) % count


def _kind(marks: str, kinds: Sequence[str]) -> int:
    return next((number for number, kind in enumerate(kinds, start=1) if set(marks) & set(kind)), 0)
