"""A linear probe on a sentence encoder, joined with character n-grams. The artifact holds only what was trained."""

from collections.abc import Mapping
from typing import TYPE_CHECKING

from zoo.artifacts.artifact import Artifact
from zoo.artifacts.weights import WEIGHTS, load_weights
from zoo.errors import ZooError
from zoo.families.base import Job, Loaded, Trained
from zoo.families.classifier import ClassifierFamily, read_metadata
from zoo.families.classifier.model import Classifier
from zoo.families.classifier.probe.config import ProbeConfig, ProbeMetadata
from zoo.recipe import HubModel

if TYPE_CHECKING:
    from zoo.data.fetch import Fetched
    from zoo.families.classifier.data import HeldOut


class ProbeFamily(ClassifierFamily[ProbeConfig]):
    detects = False

    def with_parents(self, config: ProbeConfig, parents: Mapping[str, Loaded]) -> ProbeConfig:
        if config.parent is None:
            return config
        artifact = parents[config.parent].artifact
        if artifact.manifest.family != "encoder":
            raise ZooError(f"A probe starts from a sentence encoder, and {artifact.reference} is not one.")
        return config.model_copy(update={"encoder": HubModel(**artifact.manifest.settings["encoder"])})

    def held_out(self, config: ProbeConfig, data: Mapping[str, "Fetched"], legacy_labels: bool) -> "HeldOut":
        from zoo.families.classifier.data import read_dataset

        return read_dataset(data, config.split, config.multi_label).held_out()

    def fit(self, config: ProbeConfig, job: Job) -> Trained | None:
        from zoo.families.classifier.probe.train import train

        return train(config, job)

    def load(
        self, config: ProbeConfig, artifact: Artifact, device: str | None, *, precision: str = "float32"
    ) -> Classifier:
        from zoo.families.classifier.encoder.tokenizer import EncoderTokenizer
        from zoo.families.classifier.linear import LINEAR_WEIGHTS, LinearModel
        from zoo.families.classifier.probe.model import ProbeClassifier
        from zoo.families.classifier.probe.network import ProbeNetwork
        from zoo.families.classifier.probe.reuse import shared
        from zoo.hub.encoders import set_precision
        from zoo.nn.devices import choose_device

        learned, place = read_metadata(ProbeMetadata, artifact), choose_device(device)
        tokenizer = shared("tokenizer", config.encoder, lambda: EncoderTokenizer(artifact.paths, learned.max_tokens))
        rank = config.model.rank if learned.tuned else 0
        source = config.encoder if precision == "float32" else None
        network = ProbeNetwork(artifact.paths, tokenizer, len(learned.labels), rank, source)
        network.restore(load_weights(artifact.path(WEIGHTS)))
        set_precision(network.to(place).encoder, precision)
        linear = LinearModel.restore(
            load_weights(artifact.path(LINEAR_WEIGHTS)), len(learned.labels), learned.splitting
        )
        return ProbeClassifier(network.eval(), linear, tokenizer, learned)
