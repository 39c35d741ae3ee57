"""Counting a text's word and character n-grams by feature hashing (Weinberger et al. 2009), and their TF-IDF.

The hashes are those of scikit-learn's `FeatureHasher`. Saved models rely on them.
"""

import itertools
import re
from array import array
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cache, lru_cache
from typing import NamedTuple

import mmh3
import numpy as np

from zoo.data.words import all_words, lower_case, spelling, splitter
from zoo.families.classifier.config import WordSplitting
from zoo.texts import chunks

BUCKETS = 2**24
SIZES = (2, 3, 4, 5)
# A longer word is cut into pieces in which this many n-grams of each size begin, so that memory stays bounded.
PIECE = 32
PART_TERMS, HASHES_AT_ONCE, CACHED_PIECES = 4096, 2**20, 2**16
LEGACY_WORD = re.compile(r"\b\w\w+\b")


class Analyzer(NamedTuple):
    """`terms` cuts a text up. A term is a feature itself, or with `expands`, stands for its character n-grams."""

    terms: Callable[[str], Iterable[str]]
    expands: bool = False


class Counts(NamedTuple):
    """The entries of a sparse matrix [texts, features], sorted by row and then by column."""

    rows: np.ndarray
    columns: np.ndarray
    values: np.ndarray

    def only(self, hashes: np.ndarray) -> "Counts":
        """The buckets that the sorted `hashes` name, numbered by their places there."""
        places = np.searchsorted(hashes, self.columns.astype(hashes.dtype))
        known = places < len(hashes)
        known[known] = hashes[places[known]] == self.columns[known]
        return Counts(self.rows[known], places[known].astype(np.int32), self.values[known])

    def tf_idf(self, idf: np.ndarray) -> "Counts":
        """Sublinear counts times `idf`, with each row of unit length."""
        values = (1 + np.log(self.values)) * idf[self.columns]
        lengths = np.sqrt(np.bincount(self.rows, values**2))
        return self._replace(values=values / np.where(lengths, lengths, 1)[self.rows])


def analyzers(splitting: WordSplitting) -> dict[str, Analyzer]:
    """scikit-learn's own analyzers would hold every n-gram of a text at once."""
    language = splitting.ngrams

    def words(text: str) -> Iterator[str]:
        found = LEGACY_WORD.findall(text.lower()) if language is None else all_words(text, language)
        return itertools.chain(found, map(" ".join, itertools.pairwise(found)))

    def pieces(text: str) -> Iterator[str]:
        for word in (text.lower() if language is None else lower_case(spelling(text), language)).split():
            padded = f" {word} "
            if len(padded) <= PIECE:
                yield padded
            else:
                yield from (padded[at : at + PIECE + max(SIZES) - 1] for at in range(0, len(padded), PIECE))

    return {
        "words": Analyzer(words),
        "characters": Analyzer(pieces, True),
        "vectors": Analyzer(splitter(splitting.vectors)),
    }


def buckets(features: Iterable[str]) -> np.ndarray:
    return _in_buckets(_hashes(features))


def count(texts: Sequence[str], analyzer: Analyzer, hashes: np.ndarray | None = None) -> Counts:
    """Counts [texts, buckets], or [texts, hashes] for those alone."""
    blocks = [Counts(*np.zeros((3, 0), np.int32))]
    for rows, parts in _hashed_blocks(texts, analyzer):
        owners = np.repeat(rows, [len(part) // 4 for part in parts])
        cells, values = np.unique(owners * BUCKETS + _in_buckets(b"".join(parts)), return_counts=True)
        block = Counts(*(each.astype(np.int32) for each in (*divmod(cells, BUCKETS), values)))
        blocks.append(block if hashes is None else block.only(hashes))
    found = Counts(*map(np.concatenate, zip(*blocks, strict=True)))
    if len(blocks) <= 2:
        return found
    # A text can lie in several blocks.
    cells = found.rows.astype(np.int64) * BUCKETS + found.columns
    order = np.argsort(cells, kind="stable")
    firsts = np.flatnonzero(np.diff(cells[order], prepend=-1))
    return Counts(found.rows[order[firsts]], found.columns[order[firsts]], np.add.reduceat(found.values[order], firsts))


def _hashed_blocks(texts: Sequence[str], analyzer: Analyzer) -> Iterator[tuple[list[int], list[bytes]]]:
    """A bounded number of hashes at a time: the parts of texts, and the row of each."""
    # Most words recur, and each has some twenty n-grams.
    of_piece = lru_cache(CACHED_PIECES)(_piece_hashes)
    rows, parts, size = [], [], 0
    for row, text in enumerate(texts):
        for terms in chunks(analyzer.terms(text), PART_TERMS):
            rows.append(row)
            parts.append(b"".join(map(of_piece, terms)) if analyzer.expands else _hashes(terms))
            if (size := size + len(parts[-1]) // 4) >= HASHES_AT_ONCE:
                yield rows, parts
                rows, parts, size = [], [], 0
    if rows:
        yield rows, parts


def _piece_hashes(piece: str) -> bytes:
    return _hashes(map(piece.__getitem__, _ngram_slices(len(piece))))


@cache
def _ngram_slices(length: int) -> list[slice]:
    return [slice(at, at + size) for size in SIZES for at in range(min(PIECE, length - size + 1))]


def _hashes(features: Iterable[str]) -> bytes:
    """Four bytes for each. Encoding first makes a broken character an error, where mmh3 might crash on it."""
    return array("i", map(mmh3.hash, map(str.encode, features))).tobytes()


def _in_buckets(hashes: bytes) -> np.ndarray:
    found: np.ndarray = np.abs(np.frombuffer(hashes, np.int32)) & (BUCKETS - 1)
    return found
