"""A Hub encoder that we tune. The artifact holds what was trained, and refers to the rest."""

from typing import TYPE_CHECKING

from zoo.artifacts.artifact import Artifact
from zoo.artifacts.weights import WEIGHTS, load_weights
from zoo.families.classifier import MultiHeadFamily, load_ngrams, read_metadata
from zoo.families.classifier.config import WindowedMetadata
from zoo.families.classifier.encoder.config import EncoderClassifierConfig
from zoo.families.classifier.model import WindowedClassifier

if TYPE_CHECKING:
    from zoo.families.classifier.encoder.train import EncoderTrainer


class EncoderFamily(MultiHeadFamily[EncoderClassifierConfig]):
    inherited_sections = ("encoder", "model")

    def trainer_class(self) -> "type[EncoderTrainer]":
        from zoo.families.classifier.encoder.train import EncoderTrainer

        return EncoderTrainer

    def load(
        self, config: EncoderClassifierConfig, artifact: Artifact, device: str | None, *, precision: str = "float32"
    ) -> WindowedClassifier:
        from zoo.families.classifier.encoder.network import PooledEncoder
        from zoo.families.classifier.encoder.tokenizer import EncoderTokenizer
        from zoo.hub import encoders
        from zoo.nn.devices import choose_device

        learned, place = read_metadata(WindowedMetadata, artifact), choose_device(device)
        tokenizer = EncoderTokenizer(artifact.paths, config.encoder.max_tokens)
        network = PooledEncoder(encoders.load(artifact.paths), tokenizer, config.model, learned.logits)
        network.restore(load_weights(artifact.path(WEIGHTS)))
        encoders.set_precision(network.to(place).encoder, precision)
        return WindowedClassifier([network.eval()], tokenizer, learned, load_ngrams(learned, artifact.path))
