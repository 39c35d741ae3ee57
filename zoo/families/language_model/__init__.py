"""AWD-LSTM language models."""

from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING, Any

from zoo.data.tokenizers import load_tokenizer, tokenizer_class
from zoo.families.contract import Family, Job, Loaded, Measured, Test, Trained, with_parent_network
from zoo.families.language_model.config import Config
from zoo.families.language_model.generation import Sampling
from zoo.families.language_model.predictor import Predictor
from zoo.store.artifact import Artifact
from zoo.store.weights import WEIGHTS, load_weights

if TYPE_CHECKING:
    from zoo.nn.onnx_graph import Graph
    from zoo.store.exported import Exported
    from zoo.training.processes import Processes
    from zoo.training.task import Task


class LanguageModels(Family):
    """Each method imports what it needs, so that loading is quick and an ONNX export runs without torch."""

    task = "language-model"
    schema = Config
    file_evaluation = "text"

    def inherit(self, config: Config, parents: Mapping[str, Loaded]) -> Any:
        return with_parent_network(config, parents)

    def check(self, config: Config, test: Test) -> None:
        from zoo.families.language_model.evaluation import check

        check(config, test)

    def train(self, config: Config, job: Job) -> Trained | None:
        from zoo.families.language_model.training import train

        return train(config, job)

    def first_task(self, config: Config, job: Job, processes: "Processes") -> "Task":
        from zoo.families.language_model.training import set_up

        return set_up(config, job, processes).task

    def load(self, config: Config, artifact: Artifact, device: str | None) -> Predictor:
        from zoo.families.language_model.model import LanguageModel
        from zoo.nn.devices import choose_device
        from zoo.nn.next_token import Network
        from zoo.nn.saving import restore

        tokenizer = load_tokenizer(artifact.path(tokenizer_class(config.tokenizer).FILE).parent, config.tokenizer)
        weights = load_weights(artifact.path(WEIGHTS))
        network = restore(lambda: Network(tokenizer.size, config.model), weights, choose_device(device))
        return LanguageModel(network, tokenizer)

    def onnx_graph(self, config: Config, model: Any) -> "Graph":
        from zoo.families.language_model.graph import build_graph

        return build_graph(model.network)

    def load_onnx(self, exported: "Exported") -> Predictor:
        from zoo.families.language_model.deployed import Deployed

        return Deployed(exported)

    def evaluate(self, config: Config, model: Any, test: Test) -> Measured:
        from zoo.families.language_model.evaluation import evaluate

        return evaluate(config, model, test)

    def run(
        self,
        model: Predictor,
        texts: list[str],
        *,
        max_tokens: int = 60,
        temperature: float = Sampling.temperature,
        top_k: int | None = Sampling.top_k,
        top_p: float = Sampling.top_p,
        repetition_penalty: float = Sampling.repetition_penalty,
        seed: int | None = None,
    ) -> Iterator[dict[str, Any]]:
        for text in texts:
            continuation = model.generate(
                text,
                max_tokens,
                temperature=temperature,
                top_k=top_k,
                top_p=top_p,
                repetition_penalty=repetition_penalty,
                seed=seed,
            )
            yield {"continuation": continuation}

    def show(self, text: str, result: dict[str, Any]) -> str:
        return f"{text}{result['continuation']}"


FAMILY = LanguageModels()
