"""A Hub transformer's files as an artifact's external files, and what is built from them.

Everything is built from checked files by name, so nothing else that lies beside them is ever read.
"""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from safetensors import SafetensorError
from safetensors.torch import load_file
from tokenizers import Tokenizer
from tokenizers.implementations.bert_wordpiece import BertWordPieceTokenizer

from zoo.errors import ZooError, import_extra
from zoo.families.classifier.encoder.config import Encoder
from zoo.families.classifier.heads.model import Cutting
from zoo.nn.hub_encoder import FILES, quiet_transformers
from zoo.store.artifact import describe_file
from zoo.store.manifest import ExternalFile, read_json
from zoo.store.remote import fetch_files

CONFIG, BASE, TOKENIZER = "encoder/config.json", "encoder/model.safetensors", "encoder/tokenizer.json"
VOCABULARY, OPTIONS = "encoder/vocab.txt", "encoder/tokenizer_config.json"


def fetch(encoder: Encoder) -> dict[str, Path]:
    """The files, by their names in an artifact."""
    found = {
        f"encoder/{path.name}": path for path in fetch_files(encoder.repository, encoder.commit, FILES, "model")[1]
    }
    needed = [CONFIG, BASE, *([TOKENIZER] if TOKENIZER in found else [VOCABULARY, OPTIONS])]
    return {name: _path(found, name) for name in needed}


def references(encoder: Encoder, files: Mapping[str, Path]) -> dict[str, ExternalFile]:
    place: dict[str, Any] = {"repository": encoder.repository, "commit": encoder.commit}
    return {
        name: ExternalFile(**describe_file(path).model_dump(), **place, path=path.name) for name, path in files.items()
    }


def read_config(files: Mapping[str, Path]) -> Any:
    transformers = import_extra("transformers", "encoders")
    try:
        return transformers.AutoConfig.for_model(**read_json(_path(files, CONFIG)))
    except (ValueError, TypeError) as error:
        raise ZooError(f"{files[CONFIG]} is not of a model that transformers knows: {str(error)[:200]}") from error


def build(files: Mapping[str, Path], kind: str) -> Any:
    """The transformer, of a `kind` that is one of transformers' mappings, such as "MODEL_MAPPING"."""
    config = read_config(files)
    try:
        with quiet_transformers() as transformers:
            network, loading = getattr(transformers, kind)[type(config)].from_pretrained(
                None, config=config, state_dict=load_file(_path(files, BASE)), dtype="float32", output_loading_info=True
            )
    except (KeyError, RuntimeError, SafetensorError) as error:
        raise ZooError(f"Cannot build a network from {files[BASE]}: {error}") from error
    # transformers fills a missing weight with random numbers. A base model's pooler is never used here.
    if missing := sorted(name for name in loading["missing_keys"] if not name.startswith("pooler.")):
        raise ZooError(f"{files[BASE]} has no weights for {missing[0]}, so it is not this kind of model.")
    return network


class Pieces:
    """The transformer's tokenizer. `marks` are the ids that go before and after each window."""

    def __init__(self, files: Mapping[str, Path], max_tokens: int) -> None:
        try:
            if TOKENIZER in files:
                self._tokenizer = Tokenizer.from_file(str(files[TOKENIZER]))
            else:
                lowercase = read_json(_path(files, OPTIONS)).get("do_lower_case", True)
                built = BertWordPieceTokenizer(str(_path(files, VOCABULARY)), lowercase=lowercase)
                self._tokenizer = Tokenizer.from_str(built.to_str())
        # The tokenizers library raises nothing narrower.
        except Exception as error:
            raise ZooError(f"The encoder's tokenizer cannot be read: {error}") from error
        self._tokenizer.no_padding()
        self._tokenizer.no_truncation()
        # "[SEP]" in a comment is text, and must not steer the model.
        self._tokenizer.encode_special_tokens = True
        marks = self._tokenizer.encode("").ids
        self.marks: tuple[list[int], list[int]] = marks[:1], marks[1:]
        self.cutting = Cutting(max_tokens - len(marks))

    def encode(self, texts: Sequence[str]) -> list[list[int]]:
        return [each.ids for each in self._tokenizer.encode_batch_fast(list(texts), add_special_tokens=False)]


def _path(files: Mapping[str, Path], name: str) -> Path:
    if name not in files:
        raise ZooError(
            f"The encoder has no {name.removeprefix('encoder/')}. It needs safetensors weights and a tokenizer."
        )
    return files[name]
