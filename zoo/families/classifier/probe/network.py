"""A sentence encoder under a linear layer, which reads the sentence vector and the mean states of middle layers.

Middle layers keep what the sentence vector has dropped, such as sentiment, and serve better in a language that the
encoder was not aligned on. The top third of the layers can be tuned by LoRA (Hu et al. 2021).
"""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from zoo.families.classifier.encoder.config import EncoderTuning
from zoo.families.classifier.encoder.network import PooledEncoder
from zoo.families.classifier.encoder.tokenizer import EncoderTokenizer
from zoo.families.classifier.probe import reuse
from zoo.hub import encoders
from zoo.hub.sentence_encoders import SentencePooling
from zoo.nn.layers import by_length, masked_mean
from zoo.recipe import HubModel

# As fractions of the encoder's depth.
MIDDLE_LAYERS, FROZEN_LAYERS = (2 / 6, 3 / 6, 4 / 6, 5 / 6), 2 / 3


class ProbeNetwork(PooledEncoder):
    """Its features are vectors of unit length, side by side, of the `widths`. With a `rank` of 0 it has no LoRA.

    Without a `source`, it shares nothing with other networks.
    """

    def __init__(
        self,
        files: Mapping[str, Path],
        tokenizer: EncoderTokenizer,
        labels: int,
        rank: int,
        source: HubModel | None,
        to_tune: bool = False,
    ) -> None:
        source = None if rank else source
        if to_tune:
            encoder = encoders.build(files, "MODEL_MAPPING")
        else:
            encoder = reuse.shared("transformer", source, lambda: encoders.load(files))
        depth, width = encoder.config.num_hidden_layers, encoder.config.hidden_size
        lora = EncoderTuning(rank=rank, frozen_layers=int(FROZEN_LAYERS * depth)) if rank else None
        super().__init__(encoder, tokenizer, lora or EncoderTuning(tuning="frozen"), labels)
        if to_tune:
            self.tune()
        self.pooling = SentencePooling(files, width)
        self._middle = sorted({int(fraction * depth + 0.5) for fraction in MIDDLE_LAYERS})
        self.widths = [self.pooling.width, *(width for _ in self._middle)]
        self.output = nn.Linear(sum(self.widths), labels)
        # Networks that have the same frozen encoder have the same features.
        self._frozen = (source.repository, source.commit) if source else None

    def __getstate__(self) -> dict[str, Any]:
        return self.__dict__ | {"_modules": self._modules | {"encoder": encoders.without_hooks(self.encoder)}}

    def _pool(self, states: Sequence[Tensor], mask: Tensor) -> Tensor:
        middle = [nn.functional.normalize(masked_mean(each, mask)) for each in states[1:]]
        return torch.cat([self.pooling(states[0], mask), *middle], dim=1)

    def set_output(self, weights: np.ndarray, bias: np.ndarray) -> None:
        """`weights` [features, labels] may cover only the first features, and the others then count for nothing."""
        self.output = nn.Linear(sum(self.widths), len(bias), device=self.encoder.device)
        padded = np.pad(weights, ((0, sum(self.widths) - len(weights)), (0, 0)))
        self.output.load_state_dict({"weight": torch.from_numpy(padded.T), "bias": torch.from_numpy(bias)})

    def remove_output(self) -> None:
        """Make the network give its features, until `set_output`."""
        self.output = nn.Identity()  # type: ignore[assignment]

    @torch.no_grad()
    def read(self, texts: Sequence[Sequence[int]]) -> np.ndarray:
        if not (self._frozen and reuse.is_reusing()):
            return self.logits(texts, np.zeros((len(texts), 0), np.float32))
        features = torch.from_numpy(reuse.FEATURES.get(self._frozen, texts, self._features))
        logits: Tensor = self.output(features.to(self.encoder.device))
        return logits.cpu().numpy()

    def _features(self, texts: Sequence[Sequence[int]]) -> np.ndarray:
        before, after = self.tokenizer.special_tokens
        framed = [[*before, *text, *after] for text in texts]
        return by_length(framed, self._padded_features, self.encoder.device, self.limits).cpu().numpy()
