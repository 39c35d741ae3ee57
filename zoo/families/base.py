"""What a family supplies, and what the workflows hand it."""

import inspect
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any, Generic, NamedTuple, Protocol, Self, TypeVar, cast

from zoo.artifacts.artifact import Artifact
from zoo.artifacts.manifest import ExternalFile
from zoo.artifacts.results import Table, Training
from zoo.errors import ZooError
from zoo.metrics.values import MetricValue
from zoo.recipe import Evaluation, Recipe
from zoo.settings import Settings

if TYPE_CHECKING:
    from zoo.data.fetch import Fetched
    from zoo.training.distributed import DistributedContext
    from zoo.training.task import Task


Config = TypeVar("Config", bound=Recipe)
Model = TypeVar("Model")
Value = TypeVar("Value")


class Loaded(NamedTuple):
    """A model with the artifact that it came from. It may be of any family, so check its class before using it."""

    artifact: Artifact
    model: object


@dataclass(frozen=True)
class Job:
    """One training run. `work` keeps checkpoints and logs; the model's files go into `output`."""

    data: Mapping[str, "Fetched"]
    parents: Mapping[str, Loaded]
    work: Path
    output: Path
    device: str | None


@dataclass(frozen=True)
class Trained:
    """What a training run produced. `learned` goes into the manifest.

    `baselines` are other methods, and `variants` are other ways to use what was trained. The workflow builds each in
    turn and hands it to `Family.evaluate`, as it does the model.
    """

    parameters: int
    training: Training | None
    learned: dict[str, Any] = field(default_factory=dict)
    log: list[dict[str, float]] = field(default_factory=list)
    baselines: Mapping[str, Callable[[], object]] = field(default_factory=dict)
    variants: Mapping[str, Callable[[], object]] = field(default_factory=dict)
    tables: list[Table] = field(default_factory=list)
    external: Mapping[str, ExternalFile] = field(default_factory=dict)


@dataclass(frozen=True)
class EvalRequest:
    """One evaluation to run. `own_data` fetches what the model learned from; `quick` asks for the small subset."""

    evaluation: Evaluation
    data: "Fetched | None"
    own_data: Callable[[], Mapping[str, "Fetched"]]
    quick: bool = False
    cache: dict[str, object] = field(default_factory=dict)
    # Whether `zoo compare` asks, and so wants the metrics that any model of the task has.
    compared: bool = False

    def once(self, name: str, build: Callable[[], Value]) -> Value:
        """Build a value, such as the held-out split, once for all the checks and evaluations of a recipe."""
        if name not in self.cache:
            self.cache[name] = build()
        return cast(Value, self.cache[name])


class EvalResult(NamedTuple):
    """The first metric is the headline."""

    metrics: dict[str, MetricValue]
    tables: tuple[Table, ...] = ()


class Family(ABC, Generic[Config, Model]):
    """What one kind of model does for the workflows, given its recipe's schema and the class that users call."""

    file_evaluation: str  # The kind of evaluation that `zoo evaluate` runs on a user's file.
    reads_whole_files = False  # Whether `zoo run` takes a text file as one text, and not a text a line.
    shows_colours = False  # Whether `show` adds escape codes of its own, and so makes the text printable itself.
    # What `zoo run --format` can write from texts and their results.
    formats: Mapping[str, Callable[[Iterable[tuple[str, dict[str, Any]]]], Iterator[str]]] = {}
    # The options of `run` that a format needs.
    format_options: Mapping[str, Mapping[str, object]] = {}

    def parents(self, config: Config) -> list[str]:
        """References to the models that the recipe builds on."""
        return [config.parent] if config.parent else []

    def inherit(self, config: Config, parents: Mapping[str, Loaded]) -> Config:
        """The recipe with whatever its parents decide filled in."""
        return config

    @abstractmethod
    def check(self, config: Config, request: EvalRequest) -> None:
        """Read an evaluation's data, so that a fault in it stops the run before training and not after."""

    @abstractmethod
    def train(self, config: Config, job: Job) -> Trained | None:
        """Train or resume, and write the model's files. Of several processes, all but the first return None."""

    @abstractmethod
    def load(self, config: Config, artifact: Artifact, device: str | None) -> Model:
        """The model that users call."""

    @abstractmethod
    def evaluate(self, config: Config, model: Model, request: EvalRequest) -> EvalResult:
        """Measure the model, or one of its baselines, variants or ablations."""

    def data_baselines(self, config: Config, evaluation: Evaluation) -> Mapping[str, Callable[[], object]]:
        """Baselines for one evaluation that need no training run, and so can be measured for a finished model too."""
        return {}

    def ablations(self, config: Config) -> Mapping[str, Config]:
        """Changed copies of the recipe, by title. The workflow trains and measures each after the model itself."""
        return {}

    def train_ablation(self, config: Config, job: Job, model: Model) -> Model:
        """Train one of `ablations` in this process alone, and save nothing. `model` is that of the whole recipe."""
        raise NotImplementedError

    def check_text(self, model: Model, text: str) -> None:
        """Refuse a text that `run` cannot take. `zoo run` asks about every row before it does any work."""

    @abstractmethod
    def run(self, model: Model, texts: list[str]) -> Iterator[dict[str, Any]]:
        """Do the model's main job: named results for each text. Keyword arguments are `zoo run`'s options."""

    def compares_texts(self, options: Mapping[str, Any]) -> bool:
        """Whether `run`, with these options, needs all the texts in one call, and gives each a `rank` among them."""
        return False

    @abstractmethod
    def show(self, text: str, result: dict[str, Any]) -> str:
        """One result of `run` for a terminal."""

    def remarks(self, model: Model, text: str, result: dict[str, Any]) -> list[str]:
        """What the user should know about one result. `zoo run` ends by counting the texts that had each remark."""
        return []

    def first_task(self, config: Config, job: Job, processes: "DistributedContext") -> "Task":
        """What training begins with, for the learning-rate range test."""
        raise ZooError(f"A {config.model_type.task} recipe has no learning rate to find.")


class AwdLstmRecipe(Protocol):
    """A recipe whose network can start from a language model's."""

    @property
    def parent(self) -> str | None: ...
    @property
    def tokenizer(self) -> Settings: ...
    @property
    def model(self) -> Settings: ...
    def model_copy(self, *, update: Mapping[str, object]) -> Self: ...


Child = TypeVar("Child", bound=AwdLstmRecipe)


def with_parent_network(config: Child, parents: Mapping[str, Loaded]) -> Child:
    """Give a recipe its parent language model's tokenizer and sizes. Its dropouts stay its own."""
    if config.parent is None:
        return config
    artifact = parents[config.parent].artifact
    if artifact.manifest.task != "language-model":
        raise ZooError(
            f"Fine-tuning starts from a language model, and {artifact.reference} is {artifact.manifest.task}."
        )
    settings = artifact.manifest.settings
    sizes = {key: settings["model"][key] for key in ("embedding_width", "hidden_width", "layers")}
    tokenizer = type(config.tokenizer)(**settings["tokenizer"])
    return config.model_copy(update={"tokenizer": tokenizer, "model": config.model.model_copy(update=sizes)})


def check_options(method: Callable[..., Any], options: Iterable[str], subject: str) -> None:
    """Refuse an option that is not one of `method`'s keyword-only arguments."""
    known = [name for name, found in inspect.signature(method).parameters.items() if found.kind is found.KEYWORD_ONLY]
    for option in options:
        if option not in known:
            raise ZooError(f"{subject} has no option '{option}'. Its options: {', '.join(known) or 'none'}.")
