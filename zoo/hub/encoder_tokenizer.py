"""Tokenizers of the `tokenizers` library, alike under its releases 0.x and 1.x. This does not import torch."""

import json
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from tokenizers import Tokenizer

from zoo.artifacts.manifest import read_json
from zoo.errors import ZooError
from zoo.texts import chunks

TOKENIZER, VOCABULARY, OPTIONS = "encoder/tokenizer.json", "encoder/vocab.txt", "encoder/tokenizer_config.json"
SENTENCE_OPTIONS = "encoder/sentence_bert_config.json"
# The library holds over 100 bytes for each character, so it is given a long text in parts that end before a space.
PART, PARTS_AT_ONCE = re.compile(r".{1,20000}(?= |\Z)|.{1,20000}", re.DOTALL), 32


class TextTokenizer:
    """Built from the content of a tokenizer.json. "[SEP]" in a user's text is text, and never a special token."""

    def __init__(self, content: str) -> None:
        self._content = content
        tokenizer: Any = Tokenizer.from_str(content)
        if hasattr(tokenizer, "compile"):
            self._tokenizer, self._options = tokenizer.compile(), {"encode_special_tokens": True}
        else:
            tokenizer.encode_special_tokens = True
            self._tokenizer, self._options = tokenizer, {}

    def __reduce__(self) -> tuple[Any, ...]:
        # The library's own pickle forgets `encode_special_tokens`.
        return type(self), (self._content,)

    @property
    def special_tokens(self) -> list[int]:
        """The special tokens that go around a text."""
        return list(self._tokenizer.encode("").ids)

    def encode(self, texts: Sequence[str]) -> list[list[int]]:
        encoded: list[list[int]] = [[] for _ in texts]
        parts = ((ids, part[0]) for ids, text in zip(encoded, texts, strict=True) for part in PART.finditer(text))
        for some in chunks(parts, PARTS_AT_ONCE):
            found = self._tokenizer.encode_batch([part for _, part in some], add_special_tokens=False, **self._options)
            for (ids, _), encoding in zip(some, found, strict=True):
                ids += encoding.ids
        return encoded


def wordpiece(ids: Mapping[str, int], unknown: str) -> dict[str, Any]:
    """The tokenizer.json of WordPiece alone."""
    model = {"unk_token": unknown, "continuing_subword_prefix": "##", "max_input_chars_per_word": 100, "vocab": ids}
    return {"version": "1.0", "added_tokens": [], "model": {"type": "WordPiece", **model}}


def read_tokenizer(files: Mapping[str, Path]) -> TextTokenizer:
    """A Hub transformer's tokenizer, from an artifact's files."""
    try:
        description = read_json(files[TOKENIZER]) if TOKENIZER in files else _bert(files)
        _hide_special_pieces(description)
        if SENTENCE_OPTIONS in files and read_json(files[SENTENCE_OPTIONS]).get("do_lower_case"):
            steps = [{"type": "Lowercase"}, *filter(None, [description.get("normalizer")])]
            description["normalizer"] = {"type": "Sequence", "normalizers": steps}
        return TextTokenizer(json.dumps(description | {"padding": None, "truncation": None}))
    # The tokenizers library raises nothing narrower.
    except Exception as error:
        raise ZooError(f"The encoder's tokenizer cannot be read: {error}") from error


def named(files: Mapping[str, Path], name: str) -> Path:
    if name not in files:
        raise ZooError(
            f"The encoder has no {name.removeprefix('encoder/')}. It needs safetensors weights and a tokenizer."
        )
    return files[name]


def _bert(files: Mapping[str, Path]) -> dict[str, Any]:
    """The tokenizer.json of a BERT that has only a vocab.txt."""
    lines = named(files, VOCABULARY).read_bytes().decode().removesuffix("\n").split("\n")
    ids = {line.rstrip(): index for index, line in enumerate(lines)}
    lowercase = read_json(named(files, OPTIONS)).get("do_lower_case", True)
    cleaning = {"clean_text": True, "handle_chinese_chars": True, "strip_accents": None, "lowercase": lowercase}
    return wordpiece(ids, "[UNK]") | {
        "normalizer": {"type": "BertNormalizer", **cleaning},
        "pre_tokenizer": {"type": "BertPreTokenizer"},
        "post_processor": {"type": "BertProcessing", "cls": ["[CLS]", ids["[CLS]"]], "sep": ["[SEP]", ids["[SEP]"]]},
    }


def _hide_special_pieces(description: dict[str, Any]) -> None:
    """A Unigram model has "<pad>" among its own pieces, and would find it in a text. No word has a space in it."""
    if isinstance(pieces := description["model"]["vocab"], list):
        for token in description.get("added_tokens", ()):
            if token["special"] and token["id"] < len(pieces):
                token["content"] = pieces[token["id"]][0] = f" {token['content']}"
