"""Tokenizers for language models: lossless SentencePiece, or whole words."""

import io
import itertools
import json
import re
from collections import Counter
from collections.abc import Iterable, Sequence
from functools import cached_property
from pathlib import Path
from typing import Annotated, Literal

import regex
import sentencepiece
from pydantic import Field

from zoo.batching import END
from zoo.data.words import LETTERS, PARTS, capitalize, lower_case, require_segmented, segment, spelling, upper_case
from zoo.errors import ZooError
from zoo.progress import report
from zoo.settings import Settings

SPACE_MARK = "\u2581"
TRAINING_LINE_CHARACTERS = 1000
CHARACTER_COVERAGE = 0.9998
# The 256 bytes, the end token and the unknown piece.
RESERVED_PIECES = 258


class TokenizerSettings(Settings):
    """How text is split into tokens."""

    kind: Literal["sentencepiece", "words", "whitespace"] = "sentencepiece"
    """`sentencepiece` is lossless byte-pair encoding (BPE). `words` is lower-cased words and punctuation. `whitespace`
    is for text that is already tokenised.
    """
    size: Annotated[int, Field(ge=8)] = 8000
    """The largest vocabulary size. Where the text has more common characters than fit, SentencePiece gets a piece for
    each, and half of `size` more.
    """
    min_count: Annotated[int, Field(ge=1)] = 1
    """For `words` and `whitespace`: how often a word must occur to be in the vocabulary."""
    sample_bytes: Annotated[int, Field(ge=1000)] = 30_000_000
    """For `sentencepiece`: the bytes of training text to learn the pieces from."""


class SubwordTokenizer:
    """SentencePiece BPE that gives back any string exactly: case and spacing kept, bytes for unseen characters."""

    FILE = "tokenizer.model"
    lossless = True

    def __init__(self, content: bytes) -> None:
        self.content = content
        self._processor = sentencepiece.SentencePieceProcessor(model_proto=content)
        self.size: int = self._processor.vocab_size()
        self.unprintable = [self._processor.unk_id()]
        self._space_mark = [self._processor.piece_to_id(f"<0x{byte:02X}>") for byte in SPACE_MARK.encode()]

    @classmethod
    def train(cls, texts: Iterable[str], settings: TokenizerSettings, language: str = "und") -> "SubwordTokenizer":
        # SentencePiece skips long lines without a word, so they are cut up.
        lines = [
            (" " + text)[start : start + TRAINING_LINE_CHARACTERS]
            for text in texts
            for start in range(0, len(text), TRAINING_LINE_CHARACTERS)
        ]
        if settings.size <= RESERVED_PIECES:
            raise ZooError(f"'tokenizer.size' must exceed {RESERVED_PIECES}: each byte has a piece of its own.")
        try:
            return cls(_learn_pieces(lines, settings.size))
        except ZooError:
            # SentencePiece needs a piece for each common character, and Chinese has thousands.
            characters = _common_characters(lines)
            size = RESERVED_PIECES + characters + settings.size // 2
            if size <= settings.size:
                raise
        report(
            f"The text has {characters:,} common characters, too many for a 'tokenizer.size' of {settings.size:,}, "
            f"so the tokenizer gets up to {size:,} pieces"
        )
        return cls(_learn_pieces(lines, size))

    def encode(self, text: str) -> list[int]:
        return self.encode_part(" " + text) if text else []

    def encode_part(self, text: str) -> list[int]:
        """Encode text from within a paragraph: unlike `encode`, this puts no space before it."""
        # SentencePiece would read its own space mark in the text as a space, so that is spelled in bytes.
        first, *rest = text.split(SPACE_MARK)
        ids: list[int] = self._processor.encode(first)
        for part in rest:
            ids += self._space_mark + self._processor.encode(part)
        return ids

    def decode(self, ids: Sequence[int]) -> str:
        # A character that generation cut off in the middle is left out.
        return b"".join(map(self.pieces.__getitem__, ids)).decode(errors="ignore").removeprefix(" ")

    @cached_property
    def pieces(self) -> list[bytes]:
        """What each id adds to the text."""
        return [self._piece(index) for index in range(self.size)]

    def _piece(self, index: int) -> bytes:
        piece: str = self._processor.id_to_piece(index)
        if self._processor.is_byte(index):
            return bytes([int(piece[3:5], 16)])
        return b"" if index == END or index in self.unprintable else piece.replace(SPACE_MARK, " ").encode()


def _learn_pieces(lines: Sequence[str], size: int) -> bytes:
    model = io.BytesIO()
    try:
        sentencepiece.SentencePieceTrainer.train(
            sentence_iterator=iter(lines),
            model_writer=model,
            model_type="bpe",
            vocab_size=size,
            hard_vocab_limit=False,
            character_coverage=CHARACTER_COVERAGE,
            byte_fallback=True,
            split_digits=True,
            normalization_rule_name="identity",
            remove_extra_whitespaces=False,
            add_dummy_prefix=False,
            eos_id=END,
            unk_id=1,
            bos_id=-1,
            num_threads=1,
            minloglevel=2,
        )
    except (RuntimeError, ValueError) as error:
        raise ZooError(
            f"Could not make {size} pieces. Check the text and 'tokenizer.size'. SentencePiece says: {error}"
        ) from error
    return model.getvalue()


def _common_characters(lines: Iterable[str]) -> int:
    """How many characters get a piece of their own. The rest are spelled in bytes."""
    counts = Counter(itertools.chain.from_iterable(lines))
    covered, enough = itertools.accumulate(sorted(counts.values(), reverse=True)), CHARACTER_COVERAGE * counts.total()
    return 1 + sum(count < enough for count in covered)


class WordTokenizer:
    """A fixed list of words; lossy, since the rest are unknown.

    The kind "words" lower-cases, splits off punctuation and puts a special token before a word in capitals.
    The kind "whitespace" is for text that is already tokenised.
    """

    FILE = "tokenizer.json"
    lossless = False
    # Punctuation is split off, so no word can equal one of these special tokens.
    END_MARK, UNKNOWN, PADDING, CAPITALS = "<eos>", "<unk>", "<pad>", "<capitals>"
    WORD = regex.compile(rf"{LETTERS}(?:[-'\u2019]{LETTERS}|(?<=\d)[.,]\d+){PARTS}|[^\s\u200b-\u200f]")
    # A tokenizer saved before release 0.5 names no language, and cuts words at marks and joiners.
    LEGACY_WORD = re.compile(r"\w+(?:[-'\u2019]\w+|(?<=\d)[.,]\d+)*|\S")

    def __init__(self, content: bytes) -> None:
        self.content = content
        saved = json.loads(content)
        self._kind: str = saved["kind"]
        self._language: str | None = saved.get("language")
        self._words: list[str] = saved["words"]
        self._ids = {word: index for index, word in enumerate(self._words)}
        self.size = len(self._words)
        self.unprintable = [self._ids[token] for token in (self.UNKNOWN, self.PADDING) if token in self._ids]

    @classmethod
    def train(cls, texts: Iterable[str], settings: TokenizerSettings, language: str = "und") -> "WordTokenizer":
        special = [cls.END_MARK, cls.UNKNOWN, *([cls.PADDING, cls.CAPITALS] if settings.kind == "words" else [])]
        counts = Counter(word for text in texts for word in cls._split(text, settings.kind, language))
        require_segmented(counts, 'Or set tokenizer.kind = "sentencepiece", which needs no spaces.')
        words = [word for word, count in counts.most_common() if count >= settings.min_count and word not in special]
        saved = {"kind": settings.kind, "language": language, "words": (special + words)[: settings.size]}
        return cls(json.dumps(saved).encode())

    @classmethod
    def _split(cls, text: str, kind: str, language: str | None) -> list[str]:
        if kind == "whitespace":
            return text.split()
        words = []
        for word in cls.LEGACY_WORD.findall(text) if language is None else cls.WORD.findall(spelling(text)):
            lower = word.lower() if language is None else lower_case(word, language)
            words += [cls.CAPITALS, lower] if len(word) > 2 and word.isupper() else [lower]
        return words

    def encode(self, text: str) -> list[int]:
        unknown = self._ids[self.UNKNOWN]
        return [self._ids.get(word, unknown) for word in self.words(text)]

    def words(self, text: str) -> list[str]:
        """The text's tokens as they would be spelled in the vocabulary, whether or not they are in it."""
        words = self._split(text, self._kind, self._language)
        return list(segment(words, self._ids)) if self._language else words

    def decode(self, ids: Sequence[int]) -> str:
        """Ordinary text: capitals restored, sentences capitalised and punctuation attached."""
        parts: list[str] = []
        language = self._language or "und"
        capitals, sentence_start, attached = False, self._kind == "words", True
        for index in ids:
            if not (word := self.pieces[index].decode().strip()):
                capitals = self._words[index] == self.CAPITALS
                continue
            if self._kind == "words":
                attached = attached or word in set(".,;:!?%)]\u201d")
                if capitals:
                    word = upper_case(word, language)
                elif sentence_start:
                    word = capitalize(word, language)
                sentence_start = word in set(".!?") or (sentence_start and not word[0].isalnum())
            parts.append(word if attached else " " + word)
            capitals, attached = False, self._kind == "words" and word in set("([\u201c")
        return "".join(parts)

    @cached_property
    def pieces(self) -> list[bytes]:
        """What each id adds to the text."""
        special = {self.END_MARK, self.UNKNOWN, self.PADDING, self.CAPITALS}
        return [b"" if word in special else f" {word}".encode() for word in self._words]


Tokenizer = SubwordTokenizer | WordTokenizer


def tokenizer_class(settings: TokenizerSettings) -> type[SubwordTokenizer] | type[WordTokenizer]:
    return SubwordTokenizer if settings.kind == "sentencepiece" else WordTokenizer


def load_tokenizer(folder: Path, settings: TokenizerSettings) -> Tokenizer:
    kind = tokenizer_class(settings)
    try:
        return kind((folder / kind.FILE).read_bytes())
    except (RuntimeError, ValueError, KeyError, TypeError, OSError) as error:
        raise ZooError(f"{folder / kind.FILE} is not a tokenizer: {error}") from error
