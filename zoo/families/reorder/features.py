"""The network's inputs: each word's features, and the n-gram counts of the training text.

A word is described by its id, its hashed first and last letters, its case and its punctuation. N-grams are counted in
a hash table, since a small network needs many epochs to memorise what one pass of counting finds. Training uses
leave-one-out counts. Saved models rely on exactly these features, this hashing and these levels.
"""

import unicodedata
import zlib
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import numpy as np
import regex
import torch
from torch import Tensor

from zoo.errors import ZooError

WORDS = "words.json"
PLAIN_WORD = regex.compile(r"[\p{L}\p{M}\p{N}']+")
EDGES = regex.compile(r"(?s)([^\p{L}\p{M}\p{N}]*+).*?([^\p{L}\p{M}\p{N}]{0,4})")
OPENINGS, CLOSINGS = ("([", '"\u201c\u2018\u00ab', "$\u00a3\u20ac"), (".!?\u0964\u061f", ",\u060c", ";:", "%")
ENCLOSERS = (")]", '"\u201d\u00bb')
# The columns of a word's features. In each, 0 is what a plain, unknown word has.
WORD, ENDING, LAST_LETTERS, BEGINNING, FORM, CASE, OPENING, CLOSING = COLUMNS = range(8)
FORMS, CASES = 16, 4
LONGEST_READ = 100
GAPS, LEVELS = "counts.gaps", "counts.levels"
# An n-gram that was never seen finds a slot in use about once in this many times, or less.
SLOTS_PER_NGRAM = 16
MAX_SLOTS, LONGEST_GAP, MAX_COUNT = 2**29, 255, 2**15 - 1
# Searching for this many slots takes about as long as filling a large table.
SEARCHED_SLOTS = 500_000
LEVELS_PER_DOUBLING = 1.5
# This brings levels to about the size of the states.
LEVEL_SCALE = 0.15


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
        opening = _kind(before, OPENINGS)
        if not opening and before.strip("'"):
            opening = len(OPENINGS) + 1
        return (
            self.ids.get(last, 0),
            _bucket(last[-3:], self.sizes[ENDING]),
            _bucket(last[-2:], self.sizes[LAST_LETTERS]),
            _bucket(first[:3], self.sizes[BEGINNING]),
            _form(parts),
            _case(typed),
            opening,
            3 * _kind(after if parts else before, CLOSINGS) + _kind(after, ENCLOSERS),
        )


def _form(parts: list[str]) -> int:
    """Even for a simple word and odd for a compound, in pairs: letters, 1 to 5 or more digits, a mix, only symbols."""
    if not parts:
        kind = 7
    elif parts[-1].isdigit():
        kind = min(len(parts[-1]), 5)
    elif any(map(str.isdigit, parts[-1])):
        kind = 6
    else:
        kind = 0
    return 2 * kind + 1 if len(parts) > 1 else 2 * kind


def _case(typed: str) -> int:
    """0 for lower, 1 for Title, 2 for UPPER and 3 for mIxed."""
    letters = [letter for letter in typed if letter.isalpha()]
    capitals = sum(map(str.isupper, letters))
    if not capitals:
        return 0
    if not letters[0].isupper():
        return 3
    return 2 if capitals == len(letters) > 1 else 1


def _bucket(letters: str, count: int) -> int:
    return zlib.crc32(letters.encode()) % count


def _kind(punctuation: str, kinds: Sequence[str]) -> int:
    return next((number for number, kind in enumerate(kinds, start=1) if set(punctuation) & set(kind)), 0)


class NGramCounts(ABC):
    """A hash table of n-gram counts. Each slot has a level: 0 for unseen, and otherwise the quantised log count."""

    def __init__(self, size: int, words: int, least: Sequence[int], device: torch.device) -> None:
        self.start, self.orders = words, len(least)
        self._codes = torch.from_numpy(_codes(words, self.orders) % size).to(device)
        self._least = _level(np.array(least)).tolist()

    def following(self, before: Tensor, words: Tensor) -> Tensor:
        """Levels [batch, rows, words, orders] of each word after `before` [batch, rows, orders], latest first."""
        slots, levels = self._codes[0, words][:, None], list[Tensor]()
        for order in range(self.orders):
            slots = slots ^ self._codes[order + 1, before[:, :, order, None]]
            found = self._levels(slots, order)
            # No n-gram is more frequent than its suffix, which removes most hash collisions.
            levels.append(found.minimum(levels[-1]) if levels else found)
        return torch.stack(levels, dim=3)

    def pairs(self, words: Tensor, real: Tensor | None = None) -> Tensor:
        """[batch, first, second, 3]: a pair's level, and its best with a third of `words` before it and after it.

        `real` is false where `words` are padding.
        """
        last, middle, first = self._codes[:3, words]
        slots = middle[:, :, None] ^ last[:, None]
        bigrams = self._levels(slots, 0) * ~torch.eye(words.shape[1], dtype=torch.bool, device=words.device)
        if real is not None:
            bigrams *= real[:, :, None] & real[:, None]
        trigrams = self._levels(first[:, :, None, None] ^ slots[:, None], 1)
        trigrams = trigrams.minimum(bigrams[:, None]).minimum(bigrams[:, :, :, None])
        return torch.stack([bigrams, trigrams.amax(dim=1), trigrams.amax(dim=3)], dim=3)

    def contexts(self, words: Tensor) -> Tensor:
        """For sentences [batch, words]: what stands before each word, the latest first."""
        padded = torch.nn.functional.pad(words, (self.orders, 0), value=self.start)
        return padded[:, :-1].unfold(1, self.orders, 1).flip(2)

    def _levels(self, slots: Tensor, order: int) -> Tensor:
        levels = self._stored(slots)
        return levels * (levels >= self._least[order])  # type: ignore[no-any-return]

    @abstractmethod
    def _stored(self, slots: Tensor) -> Tensor: ...


class TrainingCounts(NGramCounts):
    """Holds the exact counts, so that a batch's own n-grams can be left out."""

    def __init__(
        self, stream: np.ndarray, lengths: np.ndarray, words: int, least: Sequence[int], device: torch.device
    ) -> None:
        """`stream` has the sentences' word ids end to end. N-grams of each order are kept if seen `least` times."""
        codes = _codes(words, len(least))
        positions = np.arange(len(stream)) - np.repeat(lengths.cumsum() - lengths, lengths)
        keys, kept = codes[0, stream], []
        for back, minimum in enumerate(least, start=1):
            keys ^= codes[back, np.where(positions >= back, np.roll(stream, back), words)]
            ngrams, counts = np.unique(keys, return_counts=True)
            kept.append((ngrams[counts >= minimum], counts[counts >= minimum]))
        ngrams, counts = map(np.concatenate, zip(*kept, strict=True))
        table = np.zeros(min(MAX_SLOTS, 2 ** (SLOTS_PER_NGRAM * len(ngrams)).bit_length()), np.int16)
        np.maximum.at(table, ngrams % len(table), counts.clip(max=MAX_COUNT).astype(np.int16))
        super().__init__(len(table), words, least, device)
        self.table = torch.from_numpy(table).to(device)
        self.ngrams, self._level_of = int(np.count_nonzero(table)), _level(np.arange(MAX_COUNT + 1)).to(device)

    @contextmanager
    def leave_out(self, words: Tensor) -> Iterator[None]:
        """Leave these sentences out of the counts, or the network would learn that every true n-gram has been seen."""
        slots, own = self._codes[0, words], []
        for order, before in enumerate(self.contexts(words).unbind(2), start=1):
            own.append(slots := slots ^ self._codes[order, before])
        slots = torch.stack(own).flatten()
        counts = self.table[slots]
        # Finding the distinct slots first would make the host wait for a GPU.
        self.table.index_add_(0, slots, torch.full_like(counts, -1))
        self.table[slots] = self.table[slots].clamp_min(0)
        try:
            yield
        finally:
            self.table[slots] = counts

    def arrays(self) -> dict[str, np.ndarray]:
        """Each used slot as its distance from the one before, and its level. The table's last slot is always there."""
        table = self.table.cpu().numpy()
        used = np.union1d(np.flatnonzero(table), [len(table) - 1])
        gaps = np.diff(used, prepend=-1)
        # A gap too long for a byte is bridged by slots with nothing in them.
        steps = -(-gaps // LONGEST_GAP)
        ends = steps.cumsum() - 1
        stored = np.full(ends[-1] + 1, LONGEST_GAP, np.uint8), np.zeros(ends[-1] + 1, np.uint8)
        stored[0][ends], stored[1][ends] = (gaps - 1) % LONGEST_GAP + 1, self._level_of.cpu().numpy()[table[used]]
        return {GAPS: _packed(stored[0]), LEVELS: _packed(stored[1])}

    def _stored(self, slots: Tensor) -> Tensor:
        return self._level_of[self.table[slots].long()]


class SavedCounts(NGramCounts):
    """The table as `TrainingCounts.arrays` stored it.

    A few sentences are answered sooner by binary search among the used slots, so the table is filled only for more.
    """

    def __init__(self, arrays: dict[str, np.ndarray], words: int, least: Sequence[int], device: torch.device) -> None:
        """Removes its own two arrays from `arrays`."""
        try:
            gaps, levels = (
                np.frombuffer(zlib.decompressobj().decompress(arrays.pop(name).tobytes(), MAX_SLOTS // 8), np.uint8)
                for name in (GAPS, LEVELS)
            )
            if not 0 < (size := int(gaps.sum(dtype=np.int64))) <= MAX_SLOTS or size.bit_count() != 1:
                raise ValueError("the table's size is wrong")
            if len(gaps) != len(levels) or not gaps.all():
                raise ValueError("the gaps do not fit the levels")
        except (KeyError, ValueError, zlib.error) as error:
            raise ZooError(f"The weights lack the counts that the manifest describes: {error}") from error
        super().__init__(size, words, least, device)
        self._size, self._searched = size, 0
        used = torch.from_numpy(gaps.astype(np.int32)).cumsum_(0).sub_(1)
        # The used slots and their levels, until the table takes their place.
        self._held: tuple[Tensor, Tensor] | Tensor = used, torch.tensor(levels)

    @property
    def table(self) -> Tensor:
        if isinstance(held := self._held, tuple):
            # NumPy asks for huge pages, which make random access faster.
            table = np.zeros(self._size, np.uint8)
            table[held[0].numpy()] = held[1].numpy()
            self._held = held = torch.from_numpy(table).to(self._codes.device)
        return held

    def _stored(self, slots: Tensor) -> Tensor:
        self._searched += slots.numel()
        if isinstance(held := self._held, tuple) and slots.is_cpu and self._searched <= SEARCHED_SLOTS:
            used, levels = held
            places = torch.searchsorted(used, slots.int().contiguous())
            return levels[places] * (used[places] == slots)
        return self.table[slots]


def level_features(levels: Tensor) -> Tensor:
    """Levels as a network reads them: how high each is, and whether its n-gram was seen at all."""
    return torch.cat([levels * LEVEL_SCALE, levels.clamp(max=1).float()], dim=-1)


def _level(counts: np.ndarray) -> Tensor:
    return torch.from_numpy((1 + LEVELS_PER_DOUBLING * np.log2(counts + 1e-6)).clip(min=0).astype(np.uint8))


def _packed(values: np.ndarray) -> np.ndarray:
    # The values never repeat in runs, so looking for repeats would only make the result larger.
    packer = zlib.compressobj(strategy=zlib.Z_HUFFMAN_ONLY)
    return np.frombuffer(packer.compress(values.tobytes()) + packer.flush(), np.uint8)


def _codes(words: int, orders: int) -> np.ndarray:
    """63 bits for each word, and the start token, at each distance from an n-gram's end. The hash is their XOR.

    They are mixed here, by SplitMix64's constants, since a library's random numbers may change between its releases.
    """
    codes = np.arange(1, (orders + 1) * (words + 1) + 1, dtype=np.uint64) * np.uint64(0x9E3779B97F4A7C15)
    for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB), (31, 1)):
        codes = (codes ^ (codes >> np.uint64(shift))) * np.uint64(factor)
    return (codes >> np.uint64(1)).astype(np.int64).reshape(orders + 1, -1)
