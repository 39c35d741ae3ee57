"""Sentence encoders from the Hub, pooled as their makers say in the files of Sentence Transformers.

Those files list the modules that follow the transformer (Reimers and Gurevych 2019). An encoder that has none gets
mean pooling. Only data is read: never a pickle, and none of a repository's code.
"""

import re
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
from safetensors import SafetensorError
from safetensors.torch import load_file
from torch import Tensor, nn

from zoo.artifacts.manifest import MANIFEST, read_json
from zoo.errors import ZooError, import_extra
from zoo.hub import cache, encoders
from zoo.hub.download import fetch_files
from zoo.hub.encoder_tokenizer import OPTIONS, SENTENCE_OPTIONS, TOKENIZER, VOCABULARY, named
from zoo.nn.layers import by_length, masked_max, masked_mean, padding_mask
from zoo.recipe import HubModel
from zoo.texts import printable

MODULES, CARD = "encoder/modules.json", "encoder/README.md"
# These are small, so they are fetched and checked before any weights.
DESCRIPTIONS = (MANIFEST, "README.md", "config.json", "modules.json", "sentence_bert_config.json", "*/config.json")
USUAL_MAX_TOKENS = 512
ACTIVATIONS = {each.__name__: each for each in (nn.Tanh, nn.Identity, nn.ReLU, nn.GELU, nn.Sigmoid)}
# In the order in which Sentence Transformers joins them, each under its newer name and its older key.
POOLINGS: dict[tuple[str, str], Callable[[Tensor, Tensor], Tensor]] = {
    ("cls", "pooling_mode_cls_token"): lambda states, _: states[:, 0],
    ("max", "pooling_mode_max_tokens"): masked_max,
    ("mean", "pooling_mode_mean_tokens"): masked_mean,
    ("mean_sqrt_len_tokens", "pooling_mode_mean_sqrt_len_tokens"): lambda states, mask: (
        masked_mean(states, mask) * mask.sum(dim=1, keepdim=True).sqrt()
    ),
}


def pin(repository: str, revision: str) -> HubModel | None:
    """The repository at the commit that `revision` is now, with its card's licence. None if it is a zoo artifact."""
    commit, files = _fetch(repository, revision, DESCRIPTIONS)
    if f"encoder/{MANIFEST}" in files:
        return None
    makers = repository.partition("/")[0]
    return HubModel(repository=repository, commit=commit, makers=makers, license=_license(files.get(CARD)))


def fetch(encoder: HubModel) -> dict[str, Path]:
    """The files that make the encoder, by their names in an artifact."""
    _, files = _fetch(encoder.repository, encoder.commit, DESCRIPTIONS)
    _require_encoder(encoder.repository, files)
    folders = {folder: kind for kind, folder in _modules(files) if kind != "Normalize"}
    weights = [encoders.BASE, *(f"{folder}/model.safetensors" for folder, kind in folders.items() if kind == "Dense")]
    patterns = [*encoders.FILES, *(name.removeprefix("encoder/") for name in weights[1:])]
    files |= _fetch(encoder.repository, encoder.commit, patterns)[1]
    if missing := [name.removeprefix("encoder/") for name in weights if name not in files]:
        raise ZooError(
            f"{encoder.repository} has no {missing[0]}. Weights in a pickle, such as pytorch_model.bin, can run code, "
            "so zoo never loads them. Choose an encoder that has its weights in one safetensors file."
        )
    needed = [encoders.CONFIG, *weights, *(f"{folder}/config.json" for folder in folders)]
    needed += [TOKENIZER] if TOKENIZER in files else [VOCABULARY]
    needed += [name for name in (OPTIONS, MODULES, SENTENCE_OPTIONS) if name in files]
    return {name: named(files, name) for name in needed}


def max_tokens(files: Mapping[str, Path]) -> int:
    """The most tokens that the encoder reads at once, special tokens included."""
    stated = read_json(files[SENTENCE_OPTIONS]).get("max_seq_length") if SENTENCE_OPTIONS in files else None
    if not stated and OPTIONS in files:
        stated = min(read_json(files[OPTIONS]).get("model_max_length") or USUAL_MAX_TOKENS, USUAL_MAX_TOKENS)
    config = read_json(files[encoders.CONFIG])
    # RoBERTa and its relatives count positions from just after their padding's id, where BERT's is 0.
    unused = config["pad_token_id"] + 1 if config.get("pad_token_id") == 1 else 0
    return int(min(stated or USUAL_MAX_TOKENS, config.get("max_position_embeddings", USUAL_MAX_TOKENS) - unused))


class SentencePooling(nn.Module):
    """From the last layer's states to a sentence vector of unit length and of `width`. It is never trained."""

    def __init__(self, files: Mapping[str, Path], width: int) -> None:
        super().__init__()
        self._poolings, self.layers = [("mean", "pooling_mode_mean_tokens")], nn.Sequential()
        self.width = width
        for kind, folder in _modules(files):
            if kind == "Pooling":
                self._poolings = _poolings(read_json(named(files, f"{folder}/config.json")))
                self.width = width * len(self._poolings)
            elif kind == "Dense":
                self._add_dense(files, folder)
            else:
                self.layers.append(_Normalize())
        self.requires_grad_(False)

    def _add_dense(self, files: Mapping[str, Path], folder: str) -> None:
        try:
            config = read_json(named(files, f"{folder}/config.json"))
            dense = nn.Linear(self.width, config["out_features"], config.get("bias", True))
            weights = load_file(named(files, f"{folder}/model.safetensors"))
            dense.load_state_dict({name.removeprefix("linear."): weight for name, weight in weights.items()})
            activation = ACTIVATIONS[config["activation_function"].rpartition(".")[2]]()
        except (KeyError, RuntimeError, SafetensorError) as error:
            raise ZooError(f"The encoder's layer {folder} is not one that zoo can build: {error}") from error
        self.layers.extend([dense, activation])
        self.width = dense.out_features

    def forward(self, states: Tensor, mask: Tensor) -> Tensor:
        pooled = torch.cat([POOLINGS[name](states, mask) for name in self._poolings], dim=1)
        return nn.functional.normalize(self.layers(pooled))


class SentenceNetwork(nn.Module):
    """A frozen transformer with its pooling. `special_tokens` go before and after each text."""

    def __init__(self, files: Mapping[str, Path], special_tokens: Sequence[int]) -> None:
        super().__init__()
        self.transformer = encoders.load(files)
        self.pooling = SentencePooling(files, self.transformer.config.hidden_size)
        self._before, self._after = special_tokens[:1], special_tokens[1:]

    def forward(self, ids: Tensor, lengths: Tensor) -> Tensor:
        mask = padding_mask(lengths, ids.shape[1])
        vectors: Tensor = self.pooling(encoders.run_transformer(self.transformer, ids, mask)[0], mask)
        return vectors

    @torch.no_grad()
    def read(self, texts: Sequence[Sequence[int]]) -> np.ndarray:
        """Sentence vectors [texts, width] for token ids."""
        framed = [[*self._before, *text, *self._after] for text in texts]
        return by_length(framed, self, self.transformer.device, encoders.cpu_limits(self.transformer)).cpu().numpy()


class _Normalize(nn.Module):
    def forward(self, vectors: Tensor) -> Tensor:
        return nn.functional.normalize(vectors)


def _fetch(repository: str, revision: str, patterns: Sequence[str]) -> tuple[str, dict[str, Path]]:
    commit, paths = fetch_files(repository, revision, patterns, "model")
    folder = cache.snapshot(repository, commit)
    return commit, {f"encoder/{path.relative_to(folder).as_posix()}": path for path in paths}


def _license(card: Path | None) -> str:
    """The licence that the card's metadata names."""
    from huggingface_hub.repocard import metadata_load
    from yaml import YAMLError

    try:
        metadata = (metadata_load(card) if card else None) or {}
    except (ValueError, YAMLError):
        metadata = {}
    stated = metadata.get("license_name") or metadata.get("license") or "not stated"
    return printable(" and ".join(map(str, stated)) if isinstance(stated, list) else str(stated))


def _require_encoder(repository: str, files: Mapping[str, Path]) -> None:
    remedy = "Choose an encoder of the BERT kind, such as encoder-multilingual or sentence-transformers/LaBSE."
    config = read_json(files[encoders.CONFIG]) if encoders.CONFIG in files else None
    if not isinstance(config, dict):
        raise ZooError(f"{repository} is neither a zoo model nor a text encoder: it has no config.json. {remedy}")
    if config.get("auto_map"):
        raise ZooError(f"{repository} needs remote code from its repository, which zoo never runs. {remedy}")
    import_extra("transformers", "encoders")
    from transformers.models.auto.modeling_auto import MODEL_FOR_MASKED_LM_MAPPING_NAMES

    # What can fill in a masked word reads text in both directions.
    kind = str(config.get("model_type"))
    if kind not in MODEL_FOR_MASKED_LM_MAPPING_NAMES or config.get("is_encoder_decoder") or config.get("is_decoder"):
        raise ZooError(f"{repository} is not a text encoder: it is a model of the type '{printable(kind)}'. {remedy}")


def _modules(files: Mapping[str, Path]) -> list[tuple[str, str]]:
    """The kind and the folder of each module that follows the transformer."""
    try:
        listed = [(each["type"], each["path"]) for each in (read_json(files[MODULES]) if MODULES in files else ())]
    except (KeyError, TypeError) as error:
        raise ZooError("The encoder's modules.json is not a list of modules, each with a type and a path.") from error
    modules = []
    for name, path in listed:
        if not str(name).startswith("sentence_transformers."):
            raise ZooError(f"The encoder needs remote code for its module {printable(str(name))}. zoo never runs that.")
        kind = name.rpartition(".")[2]
        if kind in ("Pooling", "Dense", "Normalize") and re.fullmatch(r"\w+", str(path)):
            modules.append((kind, f"encoder/{path}"))
        elif kind != "Transformer":
            raise ZooError(f"The encoder has a module {printable(kind)}, which zoo does not have. Choose another one.")
    return modules


def _poolings(config: Mapping[str, Any]) -> list[tuple[str, str]]:
    modes = config.get("pooling_mode") or [key for key, on in config.items() if key.startswith("pooling_mode_") and on]
    known = {name: names for names in POOLINGS for name in names}
    wanted = [modes] if isinstance(modes, str) else modes
    if not wanted or not known.keys() >= set(wanted):
        raise ZooError(f"The encoder pools by {printable(str(wanted))}, which zoo does not do. Choose another one.")
    chosen = [known[name] for name in wanted]
    return chosen if config.get("pooling_mode") else [names for names in POOLINGS if names in chosen]
