"""Looking words up in GloVe, word2vec and fastText files."""

from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from zoo.data.opening import open_bytes, suffix
from zoo.errors import ZooError

FASTTEXT_MAGIC = (793712314).to_bytes(4, "little")


def look_up(path: Path, words: Sequence[str]) -> tuple[np.ndarray, np.ndarray]:
    """A row for each lower-case word, and whether the file had it. Another letter case will do, if that is all."""
    rows = {word: row for row, word in enumerate(words)}
    found: dict[int, np.ndarray] = {}
    exact: set[int] = set()
    for word, vector in _binary_vectors(path, rows) if suffix(path) == ".bin" else _text_vectors(path, rows):
        row = rows[word if word in rows else word.lower()]
        if row not in (exact if word in rows else found):
            found[row] = vector
        if word in rows:
            exact.add(row)
    if not found:
        raise ZooError(f"{path} has none of the training text's words. Check that it holds vectors for this language.")
    vectors = np.zeros((len(words), len(next(iter(found.values())))), np.float32)
    vectors[list(found)] = list(found.values())
    return vectors, np.isin(np.arange(len(words)), list(found))


def _text_vectors(path: Path, wanted: dict[str, int]) -> Iterator[tuple[str, np.ndarray]]:
    """Only the wanted lines are parsed: the published tables have millions, and some have spaces inside a word."""
    width = 0
    with open_bytes(path) as stream:
        for number, line in enumerate(stream, start=1):
            line = line.removeprefix(b"\xef\xbb\xbf").rstrip()
            if not width and line:
                first = line.split(b" ")
                if len(first) == 2 and all(map(bytes.isdigit, first)):
                    width = int(first[1])
                    continue
                width = len(first) - 1
            head, _, rest = line.partition(b" ")
            if (word := head.decode(errors="replace")) not in wanted and word.lower() not in wanted:
                continue
            if len(values := rest.split()) > width > 0:
                continue
            try:
                vector = np.array(values, np.float32)
                if len(vector) != width or not width or not np.isfinite(vector).all():
                    raise ValueError
            except ValueError as error:
                raise ZooError(f"{path}, line {number}: not a word followed by {width or 'its'} numbers.") from error
            yield word, vector


def _binary_vectors(path: Path, wanted: dict[str, int]) -> Iterator[tuple[str, np.ndarray]]:
    from gensim.models import KeyedVectors
    from gensim.models.fasttext import load_facebook_vectors

    with open_bytes(path) as stream:
        is_fasttext = stream.read(4) == FASTTEXT_MAGIC
    try:
        if is_fasttext:
            table = load_facebook_vectors(str(path))
        else:
            table = KeyedVectors.load_word2vec_format(str(path), binary=True, unicode_errors="replace")
    except (ValueError, EOFError, AssertionError, NotImplementedError) as error:
        raise ZooError(f"{path} is not a binary word2vec or fastText file: {error}") from error
    # fastText makes a vector for any word from its parts.
    words = wanted if is_fasttext else (word for word in table.index_to_key if word and word.lower() in wanted)
    return ((word, table[word]) for word in words)
