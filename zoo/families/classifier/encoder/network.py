"""A transformer encoder with masked mean and max pooling under a linear layer.

The encoder is frozen, tuned in full, or tuned by LoRA (low-rank adaptation, Hu et al. 2021).
"""

import re
from abc import abstractmethod
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor, nn

from zoo.errors import ZooError, import_extra
from zoo.families.classifier.encoder.config import EncoderTuning
from zoo.families.classifier.encoder.tokenizer import EncoderTokenizer
from zoo.families.classifier.network import MultiHeadNetwork
from zoo.hub import encoders
from zoo.hub.packing import can_pack, packed_states
from zoo.nn.layers import POOLINGS, by_length, padding_mask


class TransformerNetwork(MultiHeadNetwork):
    tokenizer: EncoderTokenizer

    @abstractmethod
    def padded_logits(self, ids: Tensor, lengths: Tensor) -> Tensor:
        """For `ids` [batch, time] that have their special tokens."""

    def forward(self, texts: Sequence[Sequence[int]], features: Tensor) -> Tensor:
        before, after = self.tokenizer.special_tokens
        return by_length(
            [[*before, *text, *after] for text in texts], self.padded_logits, features.device, encoders.CPU_LIMITS
        )


class PooledEncoder(TransformerNetwork):
    def __init__(
        self,
        files: Mapping[str, Path],
        tokenizer: EncoderTokenizer,
        settings: EncoderTuning,
        logits: int,
        built: Any = None,
    ) -> None:
        """`built` is the transformer in `files`, if the caller has it already."""
        super().__init__()
        self.tokenizer, self._in_full = tokenizer, settings.tuning == "full"
        self.encoder = built or encoders.build(files, "MODEL_MAPPING")
        self.dropout = nn.Dropout(settings.dropout)
        self.output = nn.Linear(2 * self.encoder.config.hidden_size, logits)

        def is_tuned(name: str) -> bool:
            layer = re.search(r"\.(\d+)\.", name)
            return (
                int(layer[1]) >= settings.frozen_layers
                if layer
                else not settings.frozen_layers and "pooler" not in name
            )

        for name, parameter in self.encoder.named_parameters():
            parameter.requires_grad_(settings.tuning == "full" and is_tuned(name))
        if settings.tuning == "lora":
            peft = import_extra("peft", "encoders")
            layers = [name for name, each in self.encoder.named_modules() if isinstance(each, nn.Linear)]
            if not (targets := list(filter(is_tuned, layers))):
                raise ZooError("'model.frozen_layers' leaves no layer to tune.")
            lora = peft.LoraConfig(r=settings.rank, lora_alpha=2 * settings.rank, target_modules=targets)
            peft.inject_adapter_in_model(lora, self.encoder)

    def train(self, mode: bool = True) -> Self:
        """A few LoRA weights do not need the encoder's own dropout, which on a CPU takes a seventh of the time."""
        super().train(mode)
        self.encoder.train(mode and self._in_full)
        return self

    def forward(self, texts: Sequence[Sequence[int]], features: Tensor) -> Tensor:
        if not (self.training and features.is_cpu and can_pack(self.encoder)):
            return super().forward(texts, features)
        before, after = self.tokenizer.special_tokens
        return self._pooled_logits(*packed_states(self.encoder, [[*before, *text, *after] for text in texts]))

    def padded_logits(self, ids: Tensor, lengths: Tensor) -> Tensor:
        mask = padding_mask(lengths, ids.shape[1])
        return self._pooled_logits(encoders.run_transformer(self.encoder, ids, mask).last_hidden_state, mask)

    def _pooled_logits(self, states: Tensor, mask: Tensor) -> Tensor:
        logits: Tensor = self.output(self.dropout(torch.cat([pool(states, mask) for pool in POOLINGS.values()], dim=1)))
        return logits

    def trained(self) -> dict[str, nn.Parameter]:
        """The weights that differ from the Hub's, which are all that is saved."""
        return {name: parameter for name, parameter in self.named_parameters() if parameter.requires_grad}

    def load_trained(self, arrays: Mapping[str, np.ndarray]) -> None:
        if {name: array.shape for name, array in arrays.items()} != {
            name: parameter.shape for name, parameter in self.trained().items()
        }:
            raise ZooError("The manifest does not describe the weights that were trained.")
        self.load_state_dict({name: torch.from_numpy(array) for name, array in arrays.items()}, strict=False)

    def merge_lora(self) -> None:
        """Add the LoRA weights into the encoder's own, after which they cost no time."""
        for name, module in list(self.encoder.named_modules()):
            if hasattr(module, "lora_A"):
                module.merge()
                self.encoder.set_submodule(name, module.get_base_layer())
