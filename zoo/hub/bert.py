"""BERT (Devlin et al. 2019) and RoBERTa for prediction, with the weights' names and the answers of transformers.

On a CPU the texts of a batch are packed end to end, so that no work is spent on padding. It also spares a process the
seconds that importing transformers takes.
"""

import itertools
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any, Literal

import torch
from pydantic import BaseModel, PositiveInt
from torch import Tensor, nn

from zoo.nn.linear import kernel_rows, linear

Attention = Callable[[Tensor, Tensor, Tensor], Tensor]
# Packing the weights takes time and as much memory again, which pays only once small batches keep coming.
SMALL_BATCH_TOKENS, SMALL_BATCHES_UNPACKED = 128, 8


class BertConfig(BaseModel):
    """The keys of a config.json that matter here, with the values that this network implements."""

    model_type: Literal["bert", "roberta", "xlm-roberta"]
    hidden_act: Literal["gelu"] = "gelu"
    position_embedding_type: Literal["absolute"] = "absolute"
    is_decoder: Literal[False] = False
    vocab_size: PositiveInt
    hidden_size: PositiveInt
    intermediate_size: PositiveInt
    num_hidden_layers: PositiveInt
    num_attention_heads: PositiveInt
    max_position_embeddings: PositiveInt
    type_vocab_size: PositiveInt
    pad_token_id: int
    layer_norm_eps: float = 1e-12


def _group(**modules: nn.Module) -> Any:
    return nn.ModuleDict(modules)


class BertLayer(nn.Module):
    """Its linear layers may be in bfloat16. Attention, the residual sums and their normalisation stay in float32."""

    def __init__(self, config: BertConfig) -> None:
        super().__init__()
        width, inner, self._heads = config.hidden_size, config.intermediate_size, config.num_attention_heads

        def output(inputs: int) -> Any:
            return _group(dense=nn.Linear(inputs, width), LayerNorm=nn.LayerNorm(width, config.layer_norm_eps))

        projections = {name: nn.Linear(width, width) for name in ("query", "key", "value")}
        self.attention = _group(self=_group(**projections), output=output(width))
        self.intermediate, self.output = _group(dense=nn.Linear(width, inner)), output(inner)

    def forward(self, states: Tensor, attend: Attention, pack: bool) -> Tensor:
        def apply(layer: nn.Linear, inputs: Tensor, gelu: bool = False) -> Tensor:
            return linear(inputs.to(layer.weight.dtype), layer.weight, layer.bias, gelu, pack)

        first, second = self.attention.output, self.output
        projected = (apply(layer, states).float() for layer in self.attention.self.values())
        attended = attend(*(each.unflatten(-1, (self._heads, -1)) for each in projected)).flatten(-2)
        states = first.LayerNorm(states + apply(first.dense, attended))
        widened = apply(self.intermediate.dense, states, gelu=True)
        outputs: Tensor = second.LayerNorm(states + apply(second.dense, widened))
        return outputs


def _attend(query: Tensor, key: Tensor, value: Tensor, mask: Tensor | None = None) -> Tensor:
    """Each is [batch, time, heads, width], as is the result."""
    by_head = query.transpose(1, 2), key.transpose(1, 2), value.transpose(1, 2)
    return nn.functional.scaled_dot_product_attention(*by_head, attn_mask=mask).transpose(1, 2)


def _attend_packed(query: Tensor, key: Tensor, value: Tensor, runs: Sequence[tuple[int, int]]) -> Tensor:
    """Each is [tokens, heads, width]. A run is a number of neighbouring texts, and the length that they share."""
    sizes = [count * length for count, length in runs]
    parts = zip(runs, query.split(sizes), key.split(sizes), value.split(sizes), strict=True)
    return torch.cat([_attend(*(each.unflatten(0, run) for each in own)).flatten(0, 1) for run, *own in parts])


class Bert(nn.Module):
    def __init__(self, config: BertConfig, has_pooler: bool) -> None:
        super().__init__()
        self.config, width = config, config.hidden_size
        sizes = {"word": config.vocab_size, "position": config.max_position_embeddings}
        tables = {
            f"{name}_embeddings": nn.Embedding.from_pretrained(torch.empty(size, width))
            for name, size in (sizes | {"token_type": config.type_vocab_size}).items()
        }
        self.embeddings = _group(**tables, LayerNorm=nn.LayerNorm(width, config.layer_norm_eps))
        self.encoder = _group(layer=nn.ModuleList(BertLayer(config) for _ in range(config.num_hidden_layers)))
        self.pooler = _group(dense=nn.Linear(width, width)) if has_pooler else None
        self._small_batches, self._packs = 0, False

    @classmethod
    def restore(cls, config: BertConfig, weights: Mapping[str, Tensor]) -> "Bert | None":
        """It is frozen, and shares the memory of `weights`. None if they are not all there under the usual names."""
        own = {name.removeprefix("bert.").removeprefix("roberta."): weight for name, weight in weights.items()}
        if config.hidden_size % config.num_attention_heads or config.num_hidden_layers > len(own):
            return None
        with torch.device("meta"):
            network = cls(config, "pooler.dense.weight" in own)
        wanted = network.state_dict()
        if any(name not in own or own[name].shape != blank.shape for name, blank in wanted.items()):
            return None
        network.load_state_dict({name: own[name].float() for name in wanted}, assign=True)
        return network.requires_grad_(False).eval()

    @property
    def device(self) -> torch.device:
        return next(self.parameters()).device

    def use_bfloat16(self) -> None:
        # From the start, since the least change in a sum could change its rounding.
        self._packs = True
        for module in self.encoder.modules():
            if isinstance(module, nn.Linear):
                module.bfloat16()

    def forward(self, ids: Tensor, mask: Tensor, layers: Sequence[int]) -> list[Tensor]:
        """The states [batch, time, width] after each of `layers`, for texts that are padded at their ends."""
        # RoBERTa counts positions from just after its padding's id.
        first = 0 if self.config.model_type == "bert" else self.config.pad_token_id + 1
        positions = torch.arange(first, first + ids.shape[1], device=ids.device)
        if not ids.is_cpu or torch.compiler.is_compiling():
            return self._states(ids, positions, partial(_attend, mask=mask[:, None, None]), layers)
        runs = [(len(list(same)), length) for length, same in itertools.groupby(mask.sum(dim=1).tolist())]
        if (count := int(mask.sum())) <= SMALL_BATCH_TOKENS:
            self._small_batches += 1
            self._packs |= self._small_batches > SMALL_BATCHES_UNPACKED
        # Filling up once, with texts of one token, spares each linear layer a copy.
        if extra := kernel_rows(count) - count:
            runs.append((extra, 1))
        tokens = nn.functional.pad(torch.stack([ids, positions.expand_as(ids)])[:, mask], (0, extra))
        packed = self._states(tokens[0], tokens[1], partial(_attend_packed, runs=runs), layers)
        # Padding repeats a text's last state.
        places = mask.flatten().cumsum(0).view_as(mask) - 1
        return [nn.functional.embedding(places, states) for states in packed]

    def _states(self, ids: Tensor, positions: Tensor, attend: Attention, layers: Sequence[int]) -> list[Tensor]:
        tables = self.embeddings
        summed = tables.word_embeddings(ids) + tables.token_type_embeddings.weight[0]
        states = tables.LayerNorm(summed + tables.position_embeddings(positions))
        kept = {0: states}
        for number, layer in enumerate(self.encoder.layer, start=1):
            states = layer(states, attend, self._packs)
            if number in layers:
                kept[number] = states
        return [kept[number] for number in layers]
