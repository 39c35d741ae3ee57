"""A Hub transformer's tokenizer, from an artifact's files. Importing this does not import torch."""

from collections.abc import Mapping
from pathlib import Path

from tokenizers import Tokenizer
from tokenizers.implementations.bert_wordpiece import BertWordPieceTokenizer

from zoo.errors import ZooError
from zoo.store.manifest import read_json

TOKENIZER, VOCABULARY, OPTIONS = "encoder/tokenizer.json", "encoder/vocab.txt", "encoder/tokenizer_config.json"


def read_tokenizer(files: Mapping[str, Path]) -> Tokenizer:
    try:
        if TOKENIZER in files:
            tokenizer = Tokenizer.from_file(str(files[TOKENIZER]))
        else:
            lowercase = read_json(named(files, OPTIONS)).get("do_lower_case", True)
            built = BertWordPieceTokenizer(str(named(files, VOCABULARY)), lowercase=lowercase)
            tokenizer = Tokenizer.from_str(built.to_str())
    # The tokenizers library raises nothing narrower.
    except Exception as error:
        raise ZooError(f"The encoder's tokenizer cannot be read: {error}") from error
    tokenizer.no_padding()
    tokenizer.no_truncation()
    # "[SEP]" in a user's text is text, and must not steer the model.
    tokenizer.encode_special_tokens = True
    return tokenizer


def named(files: Mapping[str, Path], name: str) -> Path:
    if name not in files:
        raise ZooError(
            f"The encoder has no {name.removeprefix('encoder/')}. It needs safetensors weights and a tokenizer."
        )
    return files[name]
