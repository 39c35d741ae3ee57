"""The encoder classifier's starting weights and files. Only the weights that were trained are saved."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from zoo.artifacts.weights import WEIGHTS, load_weights, save_weights
from zoo.families.classifier.config import MIN_SHARED_ROWS
from zoo.families.classifier.data import require_readable
from zoo.families.classifier.encoder.config import EncoderClassifierConfig
from zoo.families.classifier.encoder.network import PooledEncoder
from zoo.families.classifier.encoder.tokenizer import EncoderTokenizer
from zoo.families.classifier.multihead import MultiHeadTrainer
from zoo.families.classifier.network import repeat_last_output
from zoo.families.classifier.privacy import DistinctRows
from zoo.hub import encoders
from zoo.nn.layers import tune_only
from zoo.nn.saving import count_parameters
from zoo.training.optimizers import ParameterGroup

# A letter of Linear B, which no vocabulary has, so that it encodes as the unknown token.
UNKNOWN_LETTER = "\U00010080"


class EncoderTrainer(MultiHeadTrainer[EncoderClassifierConfig, PooledEncoder]):
    tokenizer: EncoderTokenizer

    def prepare(self, texts: Sequence[str]) -> None:
        config = self.config
        self._parent = self.job.parents[config.parent].artifact if config.parent else None
        if self._parent:
            self._files, self.external = self._parent.paths, dict(self._parent.manifest.external)
        else:
            self._files = encoders.fetch(config.encoder)
            self.external = encoders.references(config.encoder, self._files)
        self.tokenizer = EncoderTokenizer(self._files, config.encoder.max_tokens)
        self.credits = [config.encoder.credit()]
        self._texts = texts
        (probe,) = self.tokenizer.encode([UNKNOWN_LETTER])
        require_readable(
            texts,
            self._parent.manifest.name if self._parent else config.encoder.repository,
            lambda word: [[token] == probe[-1:] for token in self.tokenizer.encode([word])[0]],
        )

    def build_network(self, logits: int, features: np.ndarray) -> tuple[PooledEncoder, list[ParameterGroup]]:
        network = PooledEncoder(encoders.build(self._files, "MODEL_MAPPING"), self.tokenizer, self.config.model, logits)
        network.tune()
        if self._parent:
            saved = load_weights(self._parent.path(WEIGHTS))
            network.load_trained(repeat_last_output(saved, logits, self.parent_categories))
        if (embedding := network.encoder.get_input_embeddings().weight).requires_grad:
            tune_only(embedding, DistinctRows(self._texts, MIN_SHARED_ROWS).shared(self.tokenizer.encode(self._texts)))
        return network, [ParameterGroup(list(network.trained().values()))]

    def save(self, folder: Path) -> int:
        (network,) = self.networks
        arrays = {name: parameter.detach().cpu().numpy() for name, parameter in network.trained().items()}
        save_weights(folder / WEIGHTS, arrays, self.config.storage)
        return count_parameters(network)
