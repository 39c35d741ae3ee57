"""A Hub transformer's files as an artifact's external files, and what is built from them.

Everything is built from checked files by name, so nothing else that lies beside them is ever read.
"""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from safetensors import SafetensorError
from safetensors.torch import load_file

from zoo.errors import ZooError, import_extra
from zoo.nn.encoder_tokenizer import OPTIONS, TOKENIZER, VOCABULARY, named
from zoo.nn.hub_encoder import FILES, quiet_transformers
from zoo.recipe import HubModel
from zoo.store.artifact import describe_file
from zoo.store.manifest import ExternalFile, read_json
from zoo.store.remote import fetch_files

CONFIG, BASE = "encoder/config.json", "encoder/model.safetensors"


def fetch(encoder: HubModel) -> dict[str, Path]:
    """The files, by their names in an artifact."""
    found = {
        f"encoder/{path.name}": path for path in fetch_files(encoder.repository, encoder.commit, FILES, "model")[1]
    }
    needed = [CONFIG, BASE, *([TOKENIZER] if TOKENIZER in found else [VOCABULARY, OPTIONS])]
    return {name: named(found, name) for name in needed}


def references(encoder: HubModel, files: Mapping[str, Path]) -> dict[str, ExternalFile]:
    place: dict[str, Any] = {"repository": encoder.repository, "commit": encoder.commit}
    return {
        name: ExternalFile(**describe_file(path).model_dump(), **place, path=path.name) for name, path in files.items()
    }


def read_config(files: Mapping[str, Path]) -> Any:
    transformers = import_extra("transformers", "encoders")
    try:
        return transformers.AutoConfig.for_model(**read_json(named(files, CONFIG)))
    except (ValueError, TypeError) as error:
        raise ZooError(f"{files[CONFIG]} is not of a model that transformers knows: {str(error)[:200]}") from error


def build(files: Mapping[str, Path], kind: str, layers: int | None = None) -> Any:
    """The transformer, of a `kind` that is one of transformers' mappings, such as "MODEL_MAPPING", up to `layers`."""
    config = read_config(files)
    if layers is not None:
        if layers > config.num_hidden_layers:
            raise ZooError(f"The encoder has {config.num_hidden_layers} layers, so there is no layer {layers}.")
        config.num_hidden_layers = layers
    try:
        with quiet_transformers() as transformers:
            network, loading = getattr(transformers, kind)[type(config)].from_pretrained(
                None, config=config, state_dict=load_file(named(files, BASE)), dtype="float32", output_loading_info=True
            )
    except (KeyError, RuntimeError, SafetensorError) as error:
        raise ZooError(f"Cannot build a network from {files[BASE]}: {error}") from error
    # transformers fills a missing weight with random numbers. A base model's pooler is never used here.
    if missing := sorted(name for name in loading["missing_keys"] if not name.startswith("pooler.")):
        raise ZooError(f"{files[BASE]} has no weights for {missing[0]}, so it is not this kind of model.")
    return network
