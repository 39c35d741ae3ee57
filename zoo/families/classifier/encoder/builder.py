"""The encoder's part in a training run."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from zoo.families.classifier.encoder.config import Config
from zoo.families.classifier.encoder.network import Pooled
from zoo.families.classifier.encoder.pieces import Pieces
from zoo.families.classifier.heads.builder import Builder, started_head
from zoo.families.contract import Job
from zoo.nn import encoder_files
from zoo.nn.saving import count_parameters
from zoo.store.weights import WEIGHTS, load_weights, save_weights
from zoo.training.optimizers import Group


class EncoderBuilder(Builder):
    tokenizer: Pieces

    def __init__(self, config: Config, job: Job) -> None:
        self._config, self._parent = config, job.parents[config.parent].artifact if config.parent else None
        if self._parent:
            self._files, self.external = self._parent.paths, dict(self._parent.manifest.external)
        else:
            self._files = encoder_files.fetch(config.encoder)
            self.external = encoder_files.references(config.encoder, self._files)
        self.tokenizer = Pieces(self._files, config.encoder.max_tokens)
        self.credits = [config.encoder.credit()]

    def network(self, logits: int, features: np.ndarray) -> tuple[Pooled, list[Group]]:
        network = Pooled(self._files, self.tokenizer, self._config.model, logits)
        if self._parent:
            network.take(started_head(load_weights(self._parent.path(WEIGHTS)), logits))
        return network, [Group(list(network.trained().values()))]

    def save(self, networks: Sequence[Pooled], folder: Path) -> int:
        (network,) = networks
        arrays = {name: parameter.detach().cpu().numpy() for name, parameter in network.trained().items()}
        save_weights(folder / WEIGHTS, arrays, self._config.storage)
        return count_parameters(network)
