"""Someone else's sequence classifier from the Hub, unchanged, behind our interface."""

from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING

from zoo.artifacts.artifact import Artifact
from zoo.errors import ZooError
from zoo.families.base import Job, Trained
from zoo.families.classifier import ClassifierFamily, read_metadata
from zoo.families.classifier.config import WindowedMetadata
from zoo.families.classifier.hub.config import HubClassifierConfig
from zoo.families.classifier.languages import languages_to_record
from zoo.families.classifier.model import WindowedClassifier

if TYPE_CHECKING:
    from zoo.data.fetch import Fetched
    from zoo.families.classifier.data import HeldOut
    from zoo.training.distributed import DistributedContext
    from zoo.training.task import Task


class HubFamily(ClassifierFamily[HubClassifierConfig]):
    def held_out(self, config: HubClassifierConfig, data: Mapping[str, "Fetched"], legacy_labels: bool) -> "HeldOut":
        from zoo.families.classifier.data import HeldOut, encode
        from zoo.hub import encoders

        learned = _metadata(config, encoders.fetch(config.encoder))
        return HeldOut(learned.labels, learned.multi_label, encode([], learned.labels, learned.multi_label))

    def fit(self, config: HubClassifierConfig, job: Job) -> Trained:
        from zoo.families.classifier.hub.network import HubSequenceClassifier
        from zoo.hub import encoders
        from zoo.nn.saving import count_parameters

        files = encoders.fetch(config.encoder)
        learned = _metadata(config, files)
        parameters = count_parameters(HubSequenceClassifier(files, config.encoder.max_tokens, learned))
        return Trained(parameters, None, learned.model_dump(), external=encoders.references(config.encoder, files))

    def first_task(self, config: HubClassifierConfig, job: Job, processes: "DistributedContext") -> "Task":
        raise ZooError("This recipe trains nothing, so it has no learning rate to find.")

    def load(
        self, config: HubClassifierConfig, artifact: Artifact, device: str | None, *, precision: str = "float32"
    ) -> WindowedClassifier:
        from zoo.families.classifier.hub.network import HubSequenceClassifier
        from zoo.hub.encoders import set_precision
        from zoo.nn.devices import choose_device

        learned, place = read_metadata(WindowedMetadata, artifact), choose_device(device)
        network = HubSequenceClassifier(artifact.paths, config.encoder.max_tokens, learned)
        set_precision(network.to(place).transformer, precision)
        return WindowedClassifier([network.eval()], network.tokenizer, learned)


def _metadata(config: HubClassifierConfig, files: Mapping[str, Path]) -> WindowedMetadata:
    """The labels that the model's makers gave it, at the recipe's threshold."""
    from zoo.hub import encoders

    theirs = encoders.read_config(files)
    labels = [theirs.id2label[index] for index in range(theirs.num_labels)]
    multi_label = theirs.problem_type == "multi_label_classification" or len(labels) == 1
    pair = [round(1 - config.threshold, 6), config.threshold] if len(labels) == 2 else []
    thresholds = [config.threshold] * len(labels) if multi_label else pair
    credits = [config.encoder.credit()]
    languages = languages_to_record(config.name, config.languages)
    return WindowedMetadata(
        labels=labels, multi_label=multi_label, thresholds=thresholds, credits=credits, languages=languages
    )
