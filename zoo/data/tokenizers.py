"""Tokenizers for language models: lossless SentencePiece, or whole words."""

import io
import json
import re
from collections import Counter
from collections.abc import Iterable, Sequence
from functools import cached_property
from pathlib import Path
from typing import Annotated, Literal

import sentencepiece
from pydantic import Field

from zoo.errors import ZooError
from zoo.settings import Settings

# Every tokenizer puts the mark that ends one text, and so begins the next, at this id.
END = 0
SPACE_MARK = "\u2581"
TRAINING_LINE_CHARACTERS = 1000


class TokenizerSettings(Settings):
    kind: Literal["sentencepiece", "words", "whitespace"] = "sentencepiece"
    size: Annotated[int, Field(ge=8)] = 8000
    min_count: Annotated[int, Field(ge=1)] = 1
    sample_bytes: Annotated[int, Field(ge=1000)] = 30_000_000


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
    def train(cls, texts: Iterable[str], settings: TokenizerSettings) -> "SubwordTokenizer":
        # SentencePiece skips long lines without a word, so they are cut up.
        lines = (
            (" " + text)[start : start + TRAINING_LINE_CHARACTERS]
            for text in texts
            for start in range(0, len(text), TRAINING_LINE_CHARACTERS)
        )
        model = io.BytesIO()
        try:
            sentencepiece.SentencePieceTrainer.train(
                sentence_iterator=lines,
                model_writer=model,
                model_type="bpe",
                vocab_size=settings.size,
                hard_vocab_limit=False,
                character_coverage=0.9998,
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
                f"Could not make {settings.size} pieces; 'tokenizer.size' must exceed 258 plus the number of "
                f"distinct characters in the text. SentencePiece says: {error}"
            ) from error
        return cls(model.getvalue())

    def encode(self, text: str) -> list[int]:
        if not text:
            return []
        # SentencePiece would read its own space mark in the text as a space, so that is spelled in bytes.
        first, *rest = (" " + text).split(SPACE_MARK)
        ids: list[int] = self._processor.encode(first)
        for part in rest:
            ids += self._space_mark + self._processor.encode(part)
        return ids

    def decode(self, ids: Sequence[int]) -> str:
        # A character that generation cut off in the middle is left out.
        return b"".join(self.pieces[index] for index in ids).decode(errors="ignore").removeprefix(" ")

    @cached_property
    def pieces(self) -> list[bytes]:
        """What each id adds to the text."""
        return [self._piece(index) for index in range(self.size)]

    def _piece(self, index: int) -> bytes:
        piece: str = self._processor.id_to_piece(index)
        if self._processor.is_byte(index):
            return bytes([int(piece[3:5], 16)])
        return b"" if index == END or index in self.unprintable else piece.replace(SPACE_MARK, " ").encode()


class WordTokenizer:
    """A fixed list of words; lossy, since the rest are unknown.

    The kind "words" lower-cases, splits off punctuation and marks words in capitals.
    The kind "whitespace" is for text that is already tokenised.
    """

    FILE = "tokenizer.json"
    lossless = False
    # Punctuation is split off, so no word can equal one of these marks.
    END_MARK, UNKNOWN, PADDING, CAPITALS = "<eos>", "<unk>", "<pad>", "<capitals>"
    WORD = re.compile(r"\w+(?:[-'\u2019]\w+|(?<=\d)[.,]\d+)*|\S")

    def __init__(self, content: bytes) -> None:
        self.content = content
        saved = json.loads(content)
        self._kind: str = saved["kind"]
        self._words: list[str] = saved["words"]
        self._ids = {word: index for index, word in enumerate(self._words)}
        self.size = len(self._words)
        self.unprintable = [self._ids[mark] for mark in (self.UNKNOWN, self.PADDING) if mark in self._ids]

    @classmethod
    def train(cls, texts: Iterable[str], settings: TokenizerSettings) -> "WordTokenizer":
        marks = [cls.END_MARK, cls.UNKNOWN, *([cls.PADDING, cls.CAPITALS] if settings.kind == "words" else [])]
        counts = Counter(word for text in texts for word in cls._split(text, settings.kind))
        words = [word for word, count in counts.most_common() if count >= settings.min_count and word not in marks]
        return cls(json.dumps({"kind": settings.kind, "words": (marks + words)[: settings.size]}).encode())

    @classmethod
    def _split(cls, text: str, kind: str) -> list[str]:
        if kind == "whitespace":
            return text.split()
        words = []
        for word in cls.WORD.findall(text):
            words += [cls.CAPITALS, word.lower()] if len(word) > 2 and word.isupper() else [word.lower()]
        return words

    def encode(self, text: str) -> list[int]:
        unknown = self._ids[self.UNKNOWN]
        return [self._ids.get(word, unknown) for word in self._split(text, self._kind)]

    def decode(self, ids: Sequence[int]) -> str:
        """Ordinary text: marks applied, sentences capitalised and punctuation attached."""
        parts: list[str] = []
        capitals, sentence_start, attached = False, self._kind == "words", True
        for index in ids:
            if not (word := self.pieces[index].decode().strip()):
                capitals = self._words[index] == self.CAPITALS
                continue
            if self._kind == "words":
                attached = attached or word in set(".,;:!?%)]\u201d")
                word = word.upper() if capitals else word.capitalize() if sentence_start else word
                sentence_start = word in set(".!?") or (sentence_start and not word[0].isalnum())
            parts.append(word if attached else " " + word)
            capitals, attached = False, self._kind == "words" and word in set("([\u201c")
        return "".join(parts)

    @cached_property
    def pieces(self) -> list[bytes]:
        """What each id adds to the text."""
        marks = {self.END_MARK, self.UNKNOWN, self.PADDING, self.CAPITALS}
        return [b"" if word in marks else f" {word}".encode() for word in self._words]


Tokenizer = SubwordTokenizer | WordTokenizer


def tokenizer_class(settings: TokenizerSettings) -> type[SubwordTokenizer] | type[WordTokenizer]:
    return SubwordTokenizer if settings.kind == "sentencepiece" else WordTokenizer


def load_tokenizer(folder: Path, settings: TokenizerSettings) -> Tokenizer:
    kind = tokenizer_class(settings)
    try:
        return kind((folder / kind.FILE).read_bytes())
    except (RuntimeError, ValueError, KeyError, TypeError, OSError) as error:
        raise ZooError(f"{folder / kind.FILE} is not a tokenizer: {error}") from error
