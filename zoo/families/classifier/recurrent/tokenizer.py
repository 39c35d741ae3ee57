"""The recurrent classifier's tokenizer: clean-up and deobfuscation, then whole words or WordPiece (Wu et al. 2016).

Saved models rely on exactly this behaviour.
"""

import itertools
import json
import re
from array import array
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

import regex

from zoo.data.wordpiece import word_pieces
from zoo.errors import ZooError
from zoo.families.classifier.homoglyphs import plain_letters
from zoo.families.classifier.model import Windowing
from zoo.families.classifier.recurrent.config import Cleaning, RecurrentConfig
from zoo.families.classifier.recurrent.deobfuscation import Deobfuscator, Lexicon
from zoo.families.classifier.recurrent.masking import Masker, spell_emoji
from zoo.texts import normalize

APOSTROPHES = str.maketrans("\u2018\u2019\u02bc\u00b4\u201c\u201d", "''''\"\"")
IRREGULAR = {"won't": "will not", "can't": "can not", "shan't": "shall not", "ain't": "is not", "let's": "let us"}
ENDINGS = {"n't": "not", "'re": "are", "'ll": "will", "'ve": "have", "'m": "am", "'d": "would", "'s": "is"}
# After any other word, 's is more often a possessive.
CONTRACTION = re.compile(
    r"\b(?:([a-z]+?)(n't|'re|'ll|'ve|'m|'d)|(it|he|she|that|there|here|what|who|where|how|let)('s))\b"
)
# Only the start of an address is looked for, so that abuse which is typed straight after one is not lost with it.
LINK = re.compile(r"(?:https?://|www\.)[\w.-]+")
WORD = regex.compile(r"[\p{L}\p{M}\p{N}]+|\S")
WORD_OR_NUMBER = regex.compile(r"[\p{L}\p{M}]+|\p{N}+|\S")
LONGEST_MASK = 5
PART_LENGTH = 2**16
# Normalising never joins such a character to the one before it, as it does marks and Hangul or Kirat Rai vowels.
CHARACTER_START = regex.compile(r"[^\p{M}\p{Hangul}\uff9e\uff9f\U00016d67\U00016d68]")
# A space that is not inside a spaced-out word: two letters follow, and enough text to see that no link starts there.
LAST_FREE_SPACE = regex.compile(r"(?ri) (?=[\p{Ll}\p{Lu}\p{Lo}]{2})(?=.{5})(?!.?(?:http|www))")
TOKENIZER_FILE = "tokenizer.json"
# The first two tokens of every vocabulary. Text is lower-cased, so none can equal these.
PADDING, UNKNOWN = "[PAD]", "[UNK]"
CACHED_CHUNKS, CACHED_LENGTH = 2**17, 40


class Cleaner:
    """Cleans in two steps, so that the second, which sees one chunk between spaces, can be cached."""

    def __init__(self, settings: Cleaning, lexicon: Sequence[str] = ()) -> None:
        self._settings = settings
        self._spelling = {wrong.lower(): right.lower().split() for wrong, right in settings.spelling.items()}
        known = Lexicon(lexicon)
        self._mask = Masker(settings, known)
        self._deobfuscator = Deobfuscator(known, settings.codes) if settings.disguises and lexicon else None

    def chunks(self, text: str) -> Iterable[str]:
        """What lies between spaces. Normalising can make a text 18 times as long, so a long one is done in parts."""
        if len(text) <= PART_LENGTH:
            return self._split(self._normalized(text))
        return itertools.chain.from_iterable(map(self._split, self._normalized_parts(text)))

    def _normalized(self, text: str) -> str:
        if text.isascii():
            return text
        text = text.translate(APOSTROPHES)
        return plain_letters(text) if self._settings.disguises else normalize("NFKC", text)

    def _normalized_parts(self, text: str) -> Iterator[str]:
        """The normalised text, cut only where `_split` gives the same chunks as for the whole."""
        pending, start = list[str](), 0
        while start < len(text):
            found = CHARACTER_START.search(text, start + PART_LENGTH)
            end = found.start() if found else len(text)
            part, start = self._normalized(text[start:end]), end
            if space := LAST_FREE_SPACE.search(part):
                yield "".join([*pending, part[: space.start()]])
                pending, part = [], part[space.start() :]
            pending.append(part)
        yield "".join(pending)

    def _split(self, text: str) -> list[str]:
        text = self._mask(text).lower()
        if self._settings.links:
            text = LINK.sub(" url ", text)
        return (self._deobfuscator.join_spaced(text) if self._deobfuscator else text).split()

    def words(self, chunk: str) -> Iterator[str]:
        settings = self._settings
        if self._deobfuscator:
            chunk = self._deobfuscator.deobfuscate(chunk)
        if settings.emoji and not chunk.isascii():
            chunk = spell_emoji(chunk)
        # Before punctuation is split off, which would cut each contraction at its apostrophe.
        if settings.contractions and "'" in chunk:
            chunk = CONTRACTION.sub(_expanded, chunk)
        found: Iterable[str] = chunk.split()
        if settings.punctuation and not (chunk.isascii() and chunk.isalpha()):
            found = (match[0] for match in (WORD_OR_NUMBER if settings.digits else WORD).finditer(chunk))
        for word in found:
            if settings.digits and len(word) > 1 and word.isdecimal():
                yield "#" * min(len(word), LONGEST_MASK)
            else:
                yield from self._spelling.get(word, [word])

    def __call__(self, text: str) -> list[str]:
        return [word for chunk in self.chunks(text) for word in self.words(chunk)]


def _expanded(found: re.Match[str]) -> str:
    stem, ending = filter(None, found.groups())
    return IRREGULAR.get(found[0], f"{stem} {ENDINGS[ending]}")


class ChunkCache(dict[str, Iterable[int]]):
    """The ids of short chunks. A plain dict is quicker than `lru_cache`, and this one starts afresh when it is full."""

    def __init__(self, encode: Callable[[str], Iterable[int]]) -> None:
        self._encode = encode

    def __missing__(self, chunk: str) -> Iterable[int]:
        ids = self._encode(chunk)
        if len(chunk) <= CACHED_LENGTH:
            if len(self) >= CACHED_CHUNKS:
                self.clear()
            ids = self[chunk] = tuple(ids)
        return ids


class RecurrentTokenizer:
    """`tokens` have a row of the embedding each; `lexicon` has the known words, which a disguised one may become."""

    def __init__(self, tokens: Sequence[str], lexicon: Sequence[str], config: RecurrentConfig) -> None:
        self.tokens, self.lexicon, self._config = tokens, lexicon, config
        self._cleaner = Cleaner(config.cleaning, lexicon)
        self._ids = {token: index for index, token in enumerate(tokens)}
        size, margin = config.tokenizer.max_tokens, config.tokenizer.sentence_margin
        stops = frozenset(self._ids[mark] for mark in ".!?" if mark in self._ids)
        self.windowing = Windowing(size) if margin is None else Windowing(size, stops, margin)
        self._id_type = "H" if len(tokens) <= 2**16 else "I"
        self._cache = ChunkCache(self._encode_chunk)

    def __reduce__(self) -> tuple[Any, ...]:
        # The cache cannot be pickled, and holds words of the texts that were read.
        return type(self), (self.tokens, self.lexicon, self._config)

    @classmethod
    def load(cls, path: Path, config: RecurrentConfig) -> "RecurrentTokenizer":
        try:
            saved = json.loads(path.read_bytes())
            tokens, lexicon = saved["tokens"].split(), saved["lexicon"].split()
        except (ValueError, KeyError, TypeError, AttributeError) as error:
            raise ZooError(f"{path} is not a tokenizer: {error}") from error
        if tokens[:2] != [PADDING, UNKNOWN]:
            raise ZooError(f"{path} is not a tokenizer: it does not begin with {PADDING} and {UNKNOWN}.")
        return cls(tokens, lexicon, config)

    def save(self, path: Path) -> None:
        content = {"tokens": " ".join(self.tokens), "lexicon": " ".join(self.lexicon)}
        path.write_bytes(json.dumps(content, ensure_ascii=False).encode())

    def encode(self, texts: Sequence[str]) -> list[Sequence[int]]:
        encoded: list[Sequence[int]] = []
        for text in texts:
            ids = itertools.chain.from_iterable(map(self._cache.__getitem__, self._cleaner.chunks(text)))
            # A list takes eight bytes for each token, and an array two or four.
            encoded.append(list(ids) if len(text) <= PART_LENGTH else array(self._id_type, ids))
        return encoded

    def _encode_chunk(self, chunk: str) -> Iterator[int]:
        for word in self._cleaner.words(chunk):
            if (whole := self._ids.get(word)) is not None and len(word) <= CACHED_LENGTH:
                yield whole
            elif not self._config.tokenizer.pieces:
                yield self._ids.get(word, self._ids[UNKNOWN])
            else:
                # WordPiece makes one unknown of a very long word, behind which anything could hide.
                for start in range(0, len(word), CACHED_LENGTH):
                    yield from word_pieces(word[start : start + CACHED_LENGTH], self._ids, self._ids[UNKNOWN])
