"""The one loader of pretrained transformer encoders from the Hub, each at a fixed commit.

`fetch` gives an encoder's files, and `references` records them for a manifest. `build` makes transformers' network from
files, whether they were just fetched or belong to a saved artifact. `load` makes the quickest one, which only predicts.
`HubEncoder` uses those to embed texts.
"""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import torch
from pydantic import ValidationError
from safetensors import SafetensorError
from safetensors.torch import load_file
from torch import Tensor

from zoo.artifacts.artifact import describe_file
from zoo.artifacts.manifest import ExternalFile, read_json
from zoo.batching import Limits, length_batches
from zoo.errors import ZooError, import_extra
from zoo.hub.bert import Bert, BertConfig
from zoo.hub.download import fetch_files
from zoo.hub.encoder_tokenizer import OPTIONS, TOKENIZER, VOCABULARY, named
from zoo.nn.devices import choose_device, has_fast_bfloat16
from zoo.nn.layers import masked_mean
from zoo.nn.linear import use_fast_linear
from zoo.progress import report
from zoo.recipe import HubModel

# Data only: no pickled weights, and none of the repository's code.
FILES = (
    "config.json",
    "model.safetensors",
    "tokenizer.json",
    "tokenizer_config.json",
    "special_tokens_map.json",
    "vocab.txt",
)
BATCH_LIMITS, MAX_TOKENS = Limits(rows=256), 128
# A transformer's work on padding costs more than another call does.
CPU_LIMITS = Limits(8192, 32)
# Packed texts have no padding, and larger batches of them fall out of the processor's cache.
PACKED_LIMITS = Limits(1024)
PRECISIONS = ("float32", "bfloat16")
CONFIG, BASE = "encoder/config.json", "encoder/model.safetensors"


@contextmanager
def quiet_transformers() -> Iterator[Any]:
    """The transformers package, without its progress bars and its notes on weights that are left unused."""
    transformers = import_extra("transformers", "encoders")
    logging = transformers.logging
    verbosity, bars = logging.get_verbosity(), logging.is_progress_bar_enabled()
    logging.set_verbosity_error()
    logging.disable_progress_bar()
    try:
        yield transformers
    finally:
        logging.set_verbosity(verbosity)
        if bars:
            logging.enable_progress_bar()


def fetch(encoder: HubModel) -> dict[str, Path]:
    """The encoder's files, by their names in an artifact."""
    return _fetch(encoder.repository, encoder.commit)


def _fetch(repository: str, commit: str) -> dict[str, Path]:
    found = {f"encoder/{path.name}": path for path in fetch_files(repository, commit, FILES, "model")[1]}
    needed = [CONFIG, BASE, *([TOKENIZER] if TOKENIZER in found else [VOCABULARY, OPTIONS])]
    return {name: named(found, name) for name in needed}


def references(encoder: HubModel, files: Mapping[str, Path]) -> dict[str, ExternalFile]:
    place: dict[str, Any] = {"repository": encoder.repository, "commit": encoder.commit}
    return {
        name: ExternalFile(**describe_file(path).model_dump(), **place, path=name.removeprefix("encoder/"))
        for name, path in files.items()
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
    use_fast_linear(network)
    return network


def load(files: Mapping[str, Path]) -> Any:
    """The frozen base model: a `Bert` where that implements it, or else transformers' own."""
    return load_bert(files) or build(files, "MODEL_MAPPING").requires_grad_(False)


def load_bert(files: Mapping[str, Path]) -> Bert | None:
    """None for any other kind of model, and for faulty files, of which `build` says what is wrong."""
    try:
        return Bert.restore(BertConfig.model_validate(read_json(named(files, CONFIG))), load_file(named(files, BASE)))
    except (ValidationError, SafetensorError):
        return None


def set_precision(transformer: Any, precision: str) -> None:
    """bfloat16 is for a `Bert` on a CPU that has it. Elsewhere it is slower, or an answer would depend on its batch."""
    if precision not in PRECISIONS:
        raise ZooError(f"'precision' must be {' or '.join(PRECISIONS)}, not {precision!r}.")
    if precision == "float32":
        return
    if not isinstance(transformer, Bert):
        report("Predicting in float32: bfloat16 is only for encoders of the BERT and RoBERTa kinds.")
    elif transformer.device.type != "cpu" or not has_fast_bfloat16(transformer.device):
        report("Predicting in float32: bfloat16 needs a CPU that computes in it.")
    else:
        transformer.use_bfloat16()


def cpu_limits(transformer: Any) -> Limits:
    return PACKED_LIMITS if isinstance(transformer, Bert) else CPU_LIMITS


def without_hooks(transformer: Any) -> Any:
    """A transformer on the same weights. One that has given its hidden states keeps hooks that do not pickle."""
    if isinstance(transformer, Bert):
        return transformer
    with quiet_transformers():
        twin = type(transformer).from_pretrained(None, config=transformer.config, state_dict=transformer.state_dict())
    use_fast_linear(twin)
    return twin.to(transformer.device)


def run_transformer(transformer: Any, ids: Tensor, mask: Tensor, middle: Sequence[int] = ()) -> list[Tensor]:
    """The states [batch, time, width] of the last layer, and then of each of the `middle` layers."""
    if isinstance(transformer, Bert):
        states: list[Tensor] = transformer(ids, mask, [transformer.config.num_hidden_layers, *middle])
        return states
    outputs = outputs_of(transformer, ids, mask, output_hidden_states=bool(middle))
    return [outputs.last_hidden_state, *(outputs.hidden_states[layer] for layer in middle)]


def outputs_of(transformer: Any, ids: Tensor, mask: Tensor, **options: bool) -> Any:
    """Call one of transformers' own networks."""
    # RoBERTa counts positions by the ids that are not its padding.
    ids = ids.masked_fill(~mask, transformer.config.pad_token_id or 0)
    return transformer(input_ids=ids, attention_mask=mask.long(), **options)


class HubEncoder:
    """A frozen encoder with the tokenizer that transformers gives it."""

    def __init__(self, repository: str, commit: str, device: str | None) -> None:
        import_extra("transformers", "encoders")
        self.device = choose_device(device)
        files = _fetch(repository, commit)
        self.network = build(files, "MODEL_MAPPING").to(self.device).eval()
        try:
            with quiet_transformers() as transformers:
                folder = files[CONFIG].parent
                self.tokenizer = transformers.AutoTokenizer.from_pretrained(folder, trust_remote_code=False)
        except (OSError, ValueError) as error:
            raise ZooError(f"{repository} has no tokenizer that transformers knows: {error}") from error

    @torch.no_grad()
    def embed(self, texts: Sequence[str]) -> np.ndarray:
        """Mean pooling of each text's last hidden states, [texts, width]."""
        ids = self.tokenizer(list(texts), truncation=True, max_length=MAX_TOKENS)["input_ids"]
        vectors = np.zeros((len(texts), self.network.config.hidden_size), np.float32)
        for rows in length_batches([len(each) for each in ids], BATCH_LIMITS):
            batch = self.tokenizer.pad({"input_ids": [ids[row] for row in rows]}, return_tensors="pt").to(self.device)
            with torch.autocast(self.device.type, torch.bfloat16, enabled=has_fast_bfloat16(self.device)):
                states = self.network(**batch).last_hidden_state
            vectors[rows] = masked_mean(states.float(), batch["attention_mask"]).cpu().numpy()
        return vectors
