"""A transformer with masked mean and max pooling under a linear layer."""

import re
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor, nn

from zoo.errors import ZooError, import_extra
from zoo.families.classifier.encoder import files as encoder_files
from zoo.families.classifier.encoder.config import Shape
from zoo.families.classifier.encoder.files import Pieces
from zoo.families.classifier.heads.model import Network
from zoo.nn.grouping import POOLINGS, Limits, by_length, real_positions

# A transformer's work on padding costs more than another call does.
CPU_LIMITS = Limits(8192, 32)


def over_marked(
    texts: Sequence[Sequence[int]], pieces: Pieces, transformer: Any, pick: Callable[[Any, Tensor], Tensor]
) -> Tensor:
    """Run the transformer on each text between its marks. `pick` gets its outputs and the real positions."""
    before, after = pieces.marks

    def run(ids: Tensor, lengths: Tensor) -> Tensor:
        real = real_positions(lengths, ids.shape[1])
        # RoBERTa counts positions by the ids that are not its padding.
        ids = ids.masked_fill(~real, transformer.config.pad_token_id or 0)
        return pick(transformer(input_ids=ids, attention_mask=real.long()), real)

    return by_length([[*before, *text, *after] for text in texts], run, transformer.device, CPU_LIMITS)


class Pooled(Network):
    def __init__(self, files: Mapping[str, Path], pieces: Pieces, shape: Shape, logits: int) -> None:
        super().__init__()
        self._pieces, self._in_full = pieces, shape.tuning == "full"
        self.encoder = encoder_files.build(files, "MODEL_MAPPING")
        self.dropout = nn.Dropout(shape.dropout)
        self.output = nn.Linear(2 * self.encoder.config.hidden_size, logits)

        def is_tuned(name: str) -> bool:
            layer = re.search(r"\.(\d+)\.", name)
            return int(layer[1]) >= shape.frozen_layers if layer else not shape.frozen_layers and "pooler" not in name

        for name, parameter in self.encoder.named_parameters():
            parameter.requires_grad_(shape.tuning == "full" and is_tuned(name))
        if shape.tuning == "lora":
            peft = import_extra("peft", "encoders")
            layers = [name for name, each in self.encoder.named_modules() if isinstance(each, nn.Linear)]
            if not (targets := list(filter(is_tuned, layers))):
                raise ZooError("'model.frozen_layers' leaves no layer to tune.")
            settings = peft.LoraConfig(r=shape.rank, lora_alpha=2 * shape.rank, target_modules=targets)
            peft.inject_adapter_in_model(settings, self.encoder)

    def train(self, mode: bool = True) -> Self:
        """A few LoRA weights do not need the encoder's own dropout, which on a CPU takes a seventh of the time."""
        super().train(mode)
        self.encoder.train(mode and self._in_full)
        return self

    def forward(self, texts: Sequence[Sequence[int]], features: Tensor) -> Tensor:
        def pool(outputs: Any, real: Tensor) -> Tensor:
            return torch.cat([pooling(outputs.last_hidden_state, real) for pooling in POOLINGS.values()], dim=1)

        logits: Tensor = self.output(self.dropout(over_marked(texts, self._pieces, self.encoder, pool)))
        return logits

    def trained(self) -> dict[str, nn.Parameter]:
        """The weights that differ from the Hub's, which are all that is saved."""
        return {name: parameter for name, parameter in self.named_parameters() if parameter.requires_grad}

    def take(self, arrays: Mapping[str, np.ndarray]) -> None:
        if {name: array.shape for name, array in arrays.items()} != {
            name: parameter.shape for name, parameter in self.trained().items()
        }:
            raise ZooError("The manifest does not describe the weights that were trained.")
        self.load_state_dict({name: torch.from_numpy(array) for name, array in arrays.items()}, strict=False)

    def merge(self) -> None:
        """Add the LoRA weights into the encoder's own, after which they cost no time."""
        for module in self.encoder.modules():
            if hasattr(module, "lora_A"):
                module.merge()
