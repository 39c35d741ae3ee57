"""A transformer encoder with masked mean and max pooling under a linear layer.

The encoder is frozen, tuned in full, or tuned by LoRA (low-rank adaptation, Hu et al. 2021).
"""

import re
from abc import abstractmethod
from collections.abc import Mapping, Sequence
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor, nn

from zoo.batching import Limits
from zoo.errors import ZooError, import_extra
from zoo.families.classifier.encoder.config import EncoderTuning
from zoo.families.classifier.encoder.tokenizer import EncoderTokenizer
from zoo.families.classifier.network import MultiHeadNetwork
from zoo.hub import encoders
from zoo.hub.packing import can_pack, packed_states
from zoo.nn.layers import POOLINGS, by_length, padding_mask

LORA_SCALE = 2
# The names that peft gives to a layer's two matrices.
LORA_DOWN, LORA_UP = "{}.lora_A.default.weight", "{}.lora_B.default.weight"


class TransformerNetwork(MultiHeadNetwork):
    tokenizer: EncoderTokenizer
    # Those of a batch on a CPU.
    limits: Limits

    @abstractmethod
    def padded_logits(self, ids: Tensor, lengths: Tensor) -> Tensor:
        """For `ids` [batch, time] that have their special tokens."""

    def forward(self, texts: Sequence[Sequence[int]], features: Tensor) -> Tensor:
        before, after = self.tokenizer.special_tokens
        return by_length([[*before, *text, *after] for text in texts], self.padded_logits, features.device, self.limits)


class PooledEncoder(TransformerNetwork):
    # The layers that are read besides the last.
    _middle: Sequence[int] = ()

    def __init__(self, encoder: Any, tokenizer: EncoderTokenizer, settings: EncoderTuning, logits: int) -> None:
        """An `encoder` to `tune` is one from `encoders.build`. One from `encoders.load` can be given to `restore`."""
        super().__init__()
        self.encoder, self.tokenizer, self._settings = encoder, tokenizer, settings
        self.limits = encoders.cpu_limits(encoder)
        self.dropout = nn.Dropout(settings.dropout)
        self.output = nn.Linear(2 * encoder.config.hidden_size, logits)

    def _is_tuned(self, name: str) -> bool:
        layer, frozen = re.search(r"\.(\d+)\.", name), self._settings.frozen_layers
        return int(layer[1]) >= frozen if layer else not frozen and "pooler" not in name

    def _tuned_in_full(self) -> dict[str, nn.Parameter]:
        named = self.encoder.named_parameters() if self._settings.tuning == "full" else ()
        return {name: parameter for name, parameter in named if self._is_tuned(name)}

    def _tuned_by_lora(self) -> dict[str, nn.Linear]:
        named = self.encoder.named_modules() if self._settings.tuning == "lora" else ()
        return {name: module for name, module in named if isinstance(module, nn.Linear) and self._is_tuned(name)}

    def tune(self) -> None:
        """Unfreeze the weights that the settings name, or add LoRA's."""
        self.encoder.requires_grad_(False)
        for parameter in self._tuned_in_full().values():
            parameter.requires_grad_()
        if self._settings.tuning == "lora":
            peft, rank = import_extra("peft", "encoders"), self._settings.rank
            if not (targets := list(self._tuned_by_lora())):
                raise ZooError("'model.frozen_layers' leaves no layer to tune.")
            lora = peft.LoraConfig(r=rank, lora_alpha=LORA_SCALE * rank, target_modules=targets)
            peft.inject_adapter_in_model(lora, self.encoder)

    def train(self, mode: bool = True) -> Self:
        """A few LoRA weights do not need the encoder's own dropout, which on a CPU takes a seventh of the time."""
        super().train(mode)
        self.encoder.train(mode and self._settings.tuning == "full")
        return self

    def forward(self, texts: Sequence[Sequence[int]], features: Tensor) -> Tensor:
        if not (self.training and features.is_cpu and can_pack(self.encoder)):
            return super().forward(texts, features)
        before, after = self.tokenizer.special_tokens
        *states, mask = packed_states(self.encoder, [[*before, *text, *after] for text in texts], self._middle)
        logits: Tensor = self.output(self._pool(states, mask))
        return logits

    def padded_logits(self, ids: Tensor, lengths: Tensor) -> Tensor:
        logits: Tensor = self.output(self._padded_features(ids, lengths))
        return logits

    def _padded_features(self, ids: Tensor, lengths: Tensor) -> Tensor:
        mask = padding_mask(lengths, ids.shape[1])
        return self._pool(encoders.run_transformer(self.encoder, ids, mask, self._middle), mask)

    def _pool(self, states: Sequence[Tensor], mask: Tensor) -> Tensor:
        """The features for `output`, from the states of the last layer and of the middle ones."""
        pooled: Tensor = self.dropout(torch.cat([pool(states[0], mask) for pool in POOLINGS.values()], dim=1))
        return pooled

    def trained(self) -> dict[str, nn.Parameter]:
        """The weights that differ from the Hub's, which are all that is saved."""
        return {name: parameter for name, parameter in self.named_parameters() if parameter.requires_grad}

    def load_trained(self, arrays: Mapping[str, np.ndarray]) -> None:
        """Go on from these weights, after `tune`."""
        _require_shapes(arrays, {name: parameter.shape for name, parameter in self.trained().items()})
        self.load_state_dict({name: torch.from_numpy(array) for name, array in arrays.items()}, strict=False)

    @torch.no_grad()
    def restore(self, arrays: Mapping[str, np.ndarray]) -> None:
        """Take these weights to predict with. LoRA's are added into the encoder's own, and then cost no time."""
        replaced = {f"encoder.{name}": parameter for name, parameter in self._tuned_in_full().items()}
        replaced |= dict(self.output.named_parameters("output"))
        adapted = {f"encoder.{name}": layer for name, layer in self._tuned_by_lora().items()}
        shapes: dict[str, tuple[int, ...]] = {name: parameter.shape for name, parameter in replaced.items()}
        for name, layer in adapted.items():
            shapes[LORA_DOWN.format(name)] = self._settings.rank, layer.in_features
            shapes[LORA_UP.format(name)] = layer.out_features, self._settings.rank
        _require_shapes(arrays, shapes)
        tensors = {name: torch.from_numpy(array).float() for name, array in arrays.items()}
        for name, parameter in replaced.items():
            parameter.data = tensors[name]
        for name, layer in adapted.items():
            up, down = tensors[LORA_UP.format(name)], tensors[LORA_DOWN.format(name)]
            layer.weight.data = torch.addmm(layer.weight, up, down, alpha=LORA_SCALE)


def _require_shapes(arrays: Mapping[str, np.ndarray], shapes: Mapping[str, tuple[int, ...]]) -> None:
    if {name: array.shape for name, array in arrays.items()} != shapes:
        raise ZooError("The manifest does not describe the weights that were trained.")
