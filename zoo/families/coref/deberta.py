"""DeBERTaV3's layers (He et al. 2021), for passages that lie end to end.

The hidden states are those of transformers' DeBERTa. That one projects all its relative positions again in every call,
which is most of the work for a short text, and takes seconds to import.
"""

import math
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, NamedTuple

import torch
from safetensors import SafetensorError, safe_open
from torch import Tensor, nn

from zoo.errors import ZooError
from zoo.nn.linear import linear
from zoo.nn.products import kept_projection

MAX_TOKENS, BUCKETS = 512, 256
# The settings in a config.json that make it DeBERTaV3.
ARCHITECTURE = {
    "model_type": "deberta-v2",
    "hidden_act": "gelu",
    "relative_attention": True,
    "share_att_key": True,
    "position_biased_input": False,
    "position_buckets": BUCKETS,
    "max_relative_positions": -1,
    "max_position_embeddings": MAX_TOKENS,
    "norm_rel_ebd": "layer_norm",
    "type_vocab_size": 0,
    "conv_kernel_size": None,
    "embedding_size": None,
}
MASKED = -1e4


class Passages(NamedTuple):
    """Each passage's number of tokens, with its padding and without."""

    sizes: list[int]
    lengths: list[int]


def is_deberta_v3(config: Mapping[str, Any]) -> bool:
    has_both_terms = all(term in str(config.get("pos_att_type")) for term in ("c2p", "p2c"))
    return has_both_terms and all(config.get(key) == value for key, value in ARCHITECTURE.items())


class Affine(nn.Module):
    """A frozen weight and bias."""

    def __init__(self, read: Callable[[str], Tensor], *names: str) -> None:
        super().__init__()
        parts = ([read(f"{name}.{kind}") for name in names] for kind in ("weight", "bias"))
        joined = (torch.cat(each) if len(each) > 1 else each[0] for each in parts)
        self.weight, self.bias = (nn.Parameter(each, requires_grad=False) for each in joined)

    def forward(self, inputs: Tensor) -> Tensor:
        if torch.is_autocast_enabled(inputs.device.type):
            return nn.functional.linear(inputs, self.weight, self.bias)
        return kept_projection(self.weight)(inputs, self.bias)

    def normalize(self, states: Tensor, epsilon: float) -> Tensor:
        return nn.functional.layer_norm(states, self.weight.shape, self.weight, self.bias, epsilon)


class Layer(nn.Module):
    position_queries: Tensor
    position_keys: Tensor

    def __init__(self, read: Callable[[str], Tensor], name: str, positions: Tensor, config: Mapping[str, Any]) -> None:
        super().__init__()
        self._heads, self._epsilon = config["num_attention_heads"], config["layer_norm_eps"]
        self._scale = (3 * config["hidden_size"] / self._heads) ** -0.5
        self.qkv_proj = qkv = Affine(
            read, *(f"{name}.attention.self.{part}_proj" for part in ("query", "key", "value"))
        )
        others = (Affine(read, f"{name}.{part}.dense") for part in ("attention.output", "intermediate", "output"))
        self.out_proj, self.up_proj, self.down_proj = others
        self.attention_norm = Affine(read, f"{name}.attention.output.LayerNorm")
        self.output_norm = Affine(read, f"{name}.output.LayerNorm")
        rows = 2 * config["hidden_size"]
        projected = linear(positions, qkv.weight[:rows], qkv.bias[:rows]) * self._scale
        # Each is [heads, buckets, head width].
        queries, keys = projected.unflatten(1, (2, self._heads, -1)).permute(1, 2, 0, 3)
        self.register_buffer("position_queries", queries.contiguous())
        self.register_buffer("position_keys", keys.contiguous())

    def forward(self, states: Tensor, passages: Passages, buckets: Tensor) -> Tensor:
        """`states` are [tokens, width]. `buckets` has one for each offset between two tokens of the longest passage."""
        qkv, longest = self.qkv_proj(states), len(buckets) // 2
        position_queries = self.position_queries.index_select(1, buckets).to(qkv.dtype)
        position_keys = self.position_keys.index_select(1, 2 * BUCKETS - buckets).to(qkv.dtype)
        attended = []
        for passage, length in zip(qkv.split(passages.sizes), passages.lengths, strict=True):
            queries, keys, values = passage.unflatten(1, (3, self._heads, -1)).permute(1, 2, 0, 3).contiguous()
            reach = slice(longest - len(passage), longest + len(passage))
            bias = _skew(queries @ position_keys[:, reach].mT) + _skew(keys @ position_queries[:, reach].mT).mT
            bias[:, :, length:] = MASKED
            weights = torch.baddbmm(bias, queries, keys.mT, alpha=self._scale).softmax(dim=2)
            attended.append((weights @ values).transpose(0, 1).flatten(1))
        update = self.out_proj(torch.cat(attended))
        states = self.attention_norm.normalize(states.to(update.dtype) + update, self._epsilon)
        update = self.down_proj(nn.functional.gelu(self.up_proj(states)))
        return self.output_norm.normalize(states + update, self._epsilon)


class Deberta(nn.Module):
    """The embeddings and the first `layers` layers. The table of embeddings is read from its file as it is used."""

    def __init__(self, config: Mapping[str, Any], weights: Path, layers: int) -> None:
        super().__init__()
        if layers > config["num_hidden_layers"]:
            raise ZooError(f"The encoder has {config['num_hidden_layers']} layers, so there is no layer {layers}.")
        try:
            with safe_open(weights, "pt") as file:
                prefix = "deberta." if "deberta.embeddings.LayerNorm.bias" in set(file.keys()) else ""

                def read(name: str) -> Tensor:
                    tensor: Tensor = file.get_tensor(prefix + name)
                    return tensor.float()

                self._epsilon = config["layer_norm_eps"]
                self.embeddings = nn.Parameter(read("embeddings.word_embeddings.weight"), requires_grad=False)
                self.norm = Affine(read, "embeddings.LayerNorm")
                positions = read("encoder.rel_embeddings.weight")
                positions = Affine(read, "encoder.LayerNorm").normalize(positions, self._epsilon)
                with torch.no_grad():
                    built = [Layer(read, f"encoder.layer.{index}", positions, config) for index in range(layers)]
        except (KeyError, RuntimeError, SafetensorError) as error:
            raise ZooError(f"Cannot build a network from {weights}: {error}") from error
        self.layers = nn.ModuleList(built)

    def forward(self, ids: Tensor, passages: Passages) -> list[Tensor]:
        """The embeddings and each layer's hidden states, [tokens, width]."""
        hidden = [self.norm.normalize(self.embeddings[ids], self._epsilon)]
        longest = max(passages.sizes)
        buckets = _buckets(torch.arange(1 - longest, longest + 1, device=ids.device))
        for layer in self.layers:
            hidden.append(layer(hidden[-1], passages, buckets))
        return hidden


def _buckets(offsets: Tensor) -> Tensor:
    """Each relative position's row in the embeddings. Beyond half of `BUCKETS`, rows are shared logarithmically."""
    half, distances = BUCKETS // 2, offsets.abs()
    far = (torch.log(distances / half) / math.log((MAX_TOKENS - 1) / half) * (half - 1)).ceil() + half
    return (torch.where(distances <= half, distances, far).long() * offsets.sign() + BUCKETS).clamp(1, 2 * BUCKETS - 1)


def _skew(scores: Tensor) -> Tensor:
    """From [heads, tokens, offsets] to [heads, tokens, tokens], with no copy (Huang et al. 2019)."""
    heads, tokens, offsets = scores.shape
    return scores.flatten(1)[:, tokens - 1 : -1].view(heads, tokens, offsets - 1)[:, :, :tokens]
