"""Text classifiers: binary, multi-class or multi-label."""

from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING, Any

from zoo.data.tokenizers import load_tokenizer, tokenizer_class
from zoo.errors import ZooError
from zoo.families.classifier.config import Config, Learned
from zoo.families.classifier.linear import LINEAR_WEIGHTS, Linear
from zoo.families.classifier.model import Classifier
from zoo.families.classifier.network import Network
from zoo.families.contract import Family, Job, Loaded, Measured, Test, Trained, with_parent_network
from zoo.nn.devices import choose_device
from zoo.nn.saving import restore
from zoo.settings import parse
from zoo.store.artifact import Artifact
from zoo.store.weights import WEIGHTS, load_weights

if TYPE_CHECKING:
    from zoo.training.processes import Processes
    from zoo.training.task import Task


class Classifiers(Family):
    task = "classifier"
    schema = Config
    file_evaluation = "labels"

    def parents(self, config: Config) -> list[str]:
        return super().parents(config) + ([config.vectors.parent] if config.vectors else [])

    def inherit(self, config: Config, parents: Mapping[str, Loaded]) -> Any:
        if config.vectors and (task := parents[config.vectors.parent].artifact.manifest.task) != "word-vectors":
            raise ZooError(f"'vectors.parent' must be word vectors, and {config.vectors.parent} is a {task}.")
        return with_parent_network(config, parents)

    def check(self, config: Config, test: Test) -> None:
        from zoo.families.classifier.evaluation import check

        check(config, test)

    def train(self, config: Config, job: Job) -> Trained | None:
        from zoo.families.classifier.training import train

        return train(config, job)

    def first_task(self, config: Config, job: Job, processes: "Processes") -> "Task":
        from zoo.families.classifier.training import Run

        return Run(config, job, processes).stage(config.model.layers + 1)

    def load(self, config: Config, artifact: Artifact, device: str | None) -> Classifier:
        learned = parse(Learned, artifact.manifest.learned, f"The manifest in {artifact.folder}")
        tokenizer = load_tokenizer(artifact.path(tokenizer_class(config.tokenizer).FILE).parent, config.tokenizer)
        weights, labels = load_weights(artifact.path(WEIGHTS)), len(learned.labels)
        network = restore(lambda: Network(tokenizer.size, labels, config.model), weights, choose_device(device))
        return Classifier(
            network, Linear.restore(load_weights(artifact.path(LINEAR_WEIGHTS)), labels), tokenizer, learned
        )

    def evaluate(self, config: Config, model: Classifier, test: Test) -> Measured:
        from zoo.families.classifier.evaluation import evaluate

        return evaluate(config, model, test)

    def run(self, model: Classifier, texts: list[str]) -> Iterator[dict[str, Any]]:
        for text, (label, labels, scores) in zip(texts, model.predict(texts), strict=True):
            # An empty cell has no class, and a guess from the priors would look like a finding.
            filled = bool(text.strip())
            found = ("; ".join(labels) if model.multi_label else label) if filled else None
            yield {"prediction": found} | {
                f"score_{name}": round(score, 4) if filled else None for name, score in scores.items()
            }

    def show(self, text: str, result: dict[str, Any]) -> str:
        return f"{result['prediction'] or '-'}\t{' '.join(text.split())}"


FAMILY = Classifiers()
