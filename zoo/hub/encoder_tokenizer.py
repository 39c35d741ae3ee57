"""Tokenizers of the `tokenizers` library, alike under its releases 0.x and 1.x. This does not import torch."""

import json
import re
import threading
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from operator import itemgetter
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
# Up to these, picking out a text's pieces is much quicker than building the whole tokenizer.
FEW_CALLS, FEW_CHARACTERS = 4, 2000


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


class UnigramTokenizer(TextTokenizer):
    """Building a multilingual vocabulary's trie takes half a second, which one short text need not wait for.

    So each of the first few short calls gets a tokenizer of only the pieces in its texts, which gives the same ids.
    """

    def __init__(self, description: dict[str, Any]) -> None:
        self._description, self._calls, self._lock = description, 0, threading.Lock()
        self._whole: TextTokenizer | None = None
        # Its ids are the bytes of the text as the model would see it, normalised and with its words marked.
        model = {"type": "BPE", "byte_fallback": True, "vocab": {f"<0x{byte:02X}>": byte for byte in range(256)}}
        super().__init__(json.dumps(description | {"added_tokens": [], "model": model | {"merges": []}}))

    @staticmethod
    def suits(description: Mapping[str, Any]) -> bool:
        model = description["model"]
        is_plain = model.get("type") == "Unigram" and model.get("unk_id") is not None and not model.get("byte_fallback")
        return is_plain and all(token["special"] for token in description.get("added_tokens", ()))

    def __reduce__(self) -> tuple[Any, ...]:
        with self._lock:
            return self._whole.__reduce__() if self._whole else (type(self), (self._description,))

    def encode(self, texts: Sequence[str]) -> list[list[int]]:
        with self._lock:
            self._calls += 1
            if not self._whole:
                if self._calls <= FEW_CALLS and sum(map(len, texts)) <= FEW_CHARACTERS:
                    return self._encode_few(texts)
                with _reading():
                    self._whole, self._description = TextTokenizer(json.dumps(self._description)), {}
        return self._whole.encode(texts)

    def _encode_few(self, texts: Sequence[str]) -> list[list[int]]:
        seen, model = b"".join(map(bytes, super().encode(texts))).decode(), self._description["model"]
        pieces = model["vocab"]
        with _reading():
            # An unknown character's score is set by the lowest piece's.
            always = model["unk_id"], pieces.index(min(pieces, key=itemgetter(1)))
            ids = sorted({*always, *(index for index, (piece, _) in enumerate(pieces) if piece in seen)})
            few = model | {"vocab": [pieces[index] for index in ids], "unk_id": ids.index(model["unk_id"])}
            tokenizer = TextTokenizer(json.dumps(self._description | {"added_tokens": [], "model": few}))
        return [[ids[index] for index in found] for found in tokenizer.encode(texts)]


@contextmanager
def _reading() -> Iterator[None]:
    try:
        yield
    # The tokenizers library raises nothing narrower.
    except Exception as error:
        raise ZooError(f"The encoder's tokenizer cannot be read: {error}") from error


def wordpiece(ids: Mapping[str, int], unknown: str) -> dict[str, Any]:
    """The tokenizer.json of WordPiece alone."""
    model = {"unk_token": unknown, "continuing_subword_prefix": "##", "max_input_chars_per_word": 100, "vocab": ids}
    return {"version": "1.0", "added_tokens": [], "model": {"type": "WordPiece", **model}}


def read_tokenizer(files: Mapping[str, Path]) -> TextTokenizer:
    """A Hub transformer's tokenizer, from an artifact's files."""
    with _reading():
        description = read_json(files[TOKENIZER]) if TOKENIZER in files else _bert(files)
        _hide_special_pieces(description)
        if SENTENCE_OPTIONS in files and read_json(files[SENTENCE_OPTIONS]).get("do_lower_case"):
            steps = [{"type": "Lowercase"}, *filter(None, [description.get("normalizer")])]
            description["normalizer"] = {"type": "Sequence", "normalizers": steps}
        description |= {"padding": None, "truncation": None}
        if UnigramTokenizer.suits(description):
            return UnigramTokenizer(description)
        return TextTokenizer(json.dumps(description))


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
