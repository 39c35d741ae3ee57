"""Transformers that put a sentence's words back in order."""

from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING, Any

from zoo.artifacts.artifact import Artifact
from zoo.artifacts.manifest import read_words
from zoo.artifacts.weights import WEIGHTS, load_weights
from zoo.families.base import EvalRequest, EvalResult, Family, Job, Loaded, Trained
from zoo.families.reorder.config import ReorderConfig
from zoo.families.reorder.features import WORD, WORDS, SavedCounts, Vocabulary
from zoo.families.reorder.model import Reorderer, require_beam
from zoo.families.reorder.network import PointerNetwork
from zoo.nn.devices import choose_device
from zoo.nn.saving import restore

if TYPE_CHECKING:
    from zoo.training.distributed import DistributedContext
    from zoo.training.task import Task


class ReorderFamily(Family[ReorderConfig, Reorderer]):
    file_evaluation = "typed"

    def inherit(self, config: ReorderConfig, parents: Mapping[str, Loaded]) -> ReorderConfig:
        from zoo.families.reorder.train import recipe_parameters

        recipe_parameters(config)
        return config

    def check(self, config: ReorderConfig, request: EvalRequest) -> None:
        from zoo.families.reorder.evaluate import check

        check(config, request)

    def train(self, config: ReorderConfig, job: Job) -> Trained | None:
        from zoo.families.reorder.train import train

        return train(config, job)

    def first_task(self, config: ReorderConfig, job: Job, processes: "DistributedContext") -> "Task":
        from zoo.families.reorder.train import set_up

        return set_up(config, job, processes).task

    def load(
        self, config: ReorderConfig, artifact: Artifact, device: str | None, *, beam: int | None = None
    ) -> Reorderer:
        decoding = config.decoding
        if beam is not None:
            require_beam("beam", beam)
            decoding = decoding.model_copy(update={"beam": beam, "margin": None})
        words = read_words(artifact.path(WORDS))
        vocabulary, weights = Vocabulary(words, config.model.affixes), load_weights(artifact.path(WEIGHTS))
        place, least = choose_device(device), config.model.least_counts
        counts = SavedCounts(weights, vocabulary.sizes[WORD], least, place) if least else None
        network = restore(lambda: PointerNetwork(vocabulary.sizes, config.model), weights, place)
        if counts:
            network.counts = counts
        return Reorderer(network, vocabulary, decoding)

    def evaluate(self, config: ReorderConfig, model: Reorderer, request: EvalRequest) -> EvalResult:
        from zoo.families.reorder.evaluate import evaluate

        return evaluate(config, model, request)

    def check_text(self, model: Reorderer, text: str) -> None:
        model.bag(text)

    def run(self, model: Reorderer, texts: list[str], *, top_k: int | None = None) -> Iterator[dict[str, Any]]:
        if top_k is None:
            return ({"reordered": text} for text in model.reorder(texts))
        require_beam("top_k", top_k)
        return (
            {
                "reordered": found[0].text,
                "alternatives": {text: float(f"{probability:.4g}") for text, probability in found},
            }
            for found in model.n_best(texts, top_k)
        )

    def show(self, text: str, result: dict[str, Any]) -> str:
        if "alternatives" not in result:
            return str(result["reordered"])
        return "".join(f"{probability:.3f}\t{order}\n" for order, probability in result["alternatives"].items())
