"""Text classifiers: binary, multi-class or multi-label.

This folder has what the architectures share. Each architecture has a folder, whose `__init__` holds the subclass of
`ClassifierFamily` that its row in `zoo.registry` names. Exports run without torch, so a family's methods import it.
"""

from abc import abstractmethod
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

from zoo.artifacts.artifact import Artifact
from zoo.errors import ZooError
from zoo.families.base import EvalRequest, EvalResult, Family, Job, Loaded, Trained
from zoo.families.classifier import display
from zoo.families.classifier.config import ClassifierConfig, MultiHeadConfig, WindowedMetadata
from zoo.families.classifier.model import Classifier
from zoo.settings import SettingsType, merged, parse

if TYPE_CHECKING:
    from zoo.data.fetch import Fetched
    from zoo.families.classifier.data import HeldOut
    from zoo.families.classifier.linear import NgramScorer
    from zoo.families.classifier.multihead import MultiHeadTrainer
    from zoo.training.distributed import DistributedContext
    from zoo.training.task import Task

Config = TypeVar("Config", bound=ClassifierConfig)
HeadsConfig = TypeVar("HeadsConfig", bound=MultiHeadConfig)


class ClassifierFamily(Family[Config, Classifier]):
    """An architecture supplies `held_out`, `fit` and `load`."""

    file_evaluation = "labels"
    detects = True  # What `Classifier.detects` is for this architecture's models.

    @abstractmethod
    def held_out(self, config: Config, data: Mapping[str, "Fetched"], legacy_labels: bool) -> "HeldOut":
        """The labels that the model will have, and its own test split."""

    @abstractmethod
    def fit(self, config: Config, job: Job) -> Trained | None:
        """`Family.train`, once the sources have passed the checks that every classifier needs."""

    def with_parents(self, config: Config, parents: Mapping[str, Loaded]) -> Config:
        """The recipe with whatever its parents decide filled in."""
        return config

    def inherit(self, config: Config, parents: Mapping[str, Loaded]) -> Config:
        from zoo.families.classifier.privacy import disclosure

        resolved = self.with_parents(config, parents)
        # No parent sets `data`, whose lists hold settings with defaults that only one side would show.
        given = config.model_dump(exclude={"data"}, exclude_unset=True, exclude_none=True)
        _require_kept(given, resolved.model_dump())
        limited = (resolved, getattr(resolved, "blend", None))
        limits: list[int] = [limit for section in limited if (limit := getattr(section, "min_rows", None))]
        if (min_rows := min(limits, default=1)) == 1:
            return resolved
        card = resolved.card.model_copy(update={"limits": [*resolved.card.limits, disclosure(min_rows)]})
        return resolved.model_copy(update={"card": card})

    def check(self, config: Config, request: EvalRequest) -> None:
        from zoo.families.classifier.evaluate import check

        check(request, self._held_out_once(config, request, legacy_labels=False), self.detects)

    def train(self, config: Config, job: Job) -> Trained | None:
        from zoo.families.classifier.data import require_named_labels

        require_named_labels(job.data)
        return self.fit(config, job)

    def evaluate(self, config: Config, model: Classifier, request: EvalRequest) -> EvalResult:
        from zoo.families.classifier.evaluate import evaluate

        return evaluate(config, model, request, lambda: self._held_out_once(config, request, model.legacy_labels))

    def run(self, model: Classifier, texts: list[str], *, explain: bool = False) -> Iterator[dict[str, Any]]:
        return display.results(model, texts, explain)

    def show(self, text: str, result: dict[str, Any]) -> str:
        return display.for_terminal(text, result)

    def remarks(self, model: Classifier, text: str, result: dict[str, Any]) -> list[str]:
        return display.remarks(model, text, result)

    def _held_out_once(self, config: Config, request: EvalRequest, legacy_labels: bool) -> "HeldOut":
        name = "legacy held-out rows" if legacy_labels else "held-out rows"
        return request.once(name, lambda: self.held_out(config, request.own_data(), legacy_labels))


class MultiHeadFamily(ClassifierFamily[HeadsConfig]):
    """An architecture that `MultiHeadTrainer` trains. It supplies `trainer_class` and `load`."""

    inherited_sections: tuple[str, ...]  # What a model must share with the parent whose weights it starts from.

    @abstractmethod
    def trainer_class(self) -> "type[MultiHeadTrainer[HeadsConfig, Any]]":
        """The architecture's subclass."""

    def parents(self, config: HeadsConfig) -> list[str]:
        teachers = [section.parent for section in (config.teacher, config.projection) if section]
        return list(dict.fromkeys(super().parents(config) + teachers))

    def with_parents(self, config: HeadsConfig, parents: Mapping[str, Loaded]) -> HeadsConfig:
        for name, variant in self.ablations(config).items():
            if variant.data != config.data or not set(self.parents(variant)) <= parents.keys():
                raise ZooError(f"The variant '{name}' cannot change 'data', or name a model that the recipe does not.")
        if config.parent is None:
            return config
        artifact, architecture = parents[config.parent].artifact, config.model_type.architecture
        if artifact.manifest.settings.get("architecture") != architecture:
            raise ZooError(f'The parent must be a classifier with architecture = "{architecture}".')
        inherited = {section: artifact.manifest.settings[section] for section in self.inherited_sections}
        values = merged(config.model_dump(exclude_none=True), inherited)
        return parse(type(config), values, f"The settings of {artifact.reference}")

    def held_out(self, config: HeadsConfig, data: Mapping[str, "Fetched"], legacy_labels: bool) -> "HeldOut":
        from zoo.families.classifier.multisource import MultiSourceDataset

        return MultiSourceDataset(config, data, legacy_labels).pooled().held_out()

    def fit(self, config: HeadsConfig, job: Job) -> Trained | None:
        from zoo.families.classifier.multihead import train

        return train(self.trainer_class(), config, job)

    def ablations(self, config: HeadsConfig) -> Mapping[str, HeadsConfig]:
        return {name: config.variant(name) for name in config.studies.variants}

    def train_ablation(self, config: HeadsConfig, job: Job, model: Classifier) -> Classifier:
        from zoo.nn.devices import choose_device
        from zoo.training.distributed import DistributedContext

        return self.trainer_class()(config, job, DistributedContext(choose_device(job.device))).fit(job.work)

    def first_task(self, config: HeadsConfig, job: Job, processes: "DistributedContext") -> "Task":
        return self.trainer_class()(config, job, processes).first_task()


def read_metadata(schema: type[SettingsType], artifact: Artifact) -> SettingsType:
    """What the manifest records of training, under `learned`."""
    return parse(schema, artifact.manifest.learned, f"The manifest in {artifact.folder}")


def load_ngrams(learned: WindowedMetadata, path_of: Callable[[str], Path]) -> "NgramScorer | None":
    """A windowed classifier's linear model, if it has one. `path_of` finds a file of its artifact or its export."""
    if learned.ngrams is None:
        return None
    from zoo.families.classifier.linear import LINEAR_WEIGHTS, NgramScorer

    return NgramScorer.load(path_of(LINEAR_WEIGHTS), learned.outputs, learned.ngrams)


def _require_kept(given: Mapping[str, Any], resolved: Mapping[str, Any], section: str = "") -> None:
    """Refuse a key that the recipe sets, and that its parent then sets otherwise."""
    for key, value in given.items():
        if isinstance(value, dict) and isinstance(resolved.get(key), dict):
            _require_kept(value, resolved[key], f"{section}{key}.")
        elif value != resolved.get(key):
            raise ZooError(f"'{section}{key}' has no effect: the parent makes it {resolved.get(key)!r}. Remove it.")
