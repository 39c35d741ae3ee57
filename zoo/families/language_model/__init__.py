"""AWD-LSTM language models."""

from collections.abc import Callable, Iterator, Mapping
from typing import TYPE_CHECKING, Any

from zoo.artifacts.artifact import Artifact
from zoo.artifacts.weights import WEIGHTS, load_weights
from zoo.data.tokenizers import load_tokenizer, tokenizer_class
from zoo.errors import ZooError
from zoo.families.base import EvalRequest, EvalResult, Family, Job, Loaded, Trained, with_parent_network
from zoo.families.language_model.config import LanguageModelConfig
from zoo.families.language_model.model import LanguageModel
from zoo.families.language_model.words import typed_part
from zoo.recipe import Evaluation
from zoo.texts import chunks, require_count

if TYPE_CHECKING:
    from zoo.training.distributed import DistributedContext
    from zoo.training.task import Task

COMPLETIONS, PROMPTS_AT_ONCE = 5, 256


class LanguageModelFamily(Family[LanguageModelConfig, LanguageModel]):
    """Each method imports what it needs, so that loading is quick and an ONNX export runs without torch."""

    file_evaluation = "text"

    def inherit(self, config: LanguageModelConfig, parents: Mapping[str, Loaded]) -> LanguageModelConfig:
        return with_parent_network(config, parents)

    def check(self, config: LanguageModelConfig, request: EvalRequest) -> None:
        from zoo.families.language_model.evaluate import check

        check(config, request)

    def train(self, config: LanguageModelConfig, job: Job) -> Trained | None:
        from zoo.families.language_model.train import train

        return train(config, job)

    def first_task(self, config: LanguageModelConfig, job: Job, processes: "DistributedContext") -> "Task":
        from zoo.families.language_model.train import set_up

        return set_up(config, job, processes).task

    def load(self, config: LanguageModelConfig, artifact: Artifact, device: str | None) -> LanguageModel:
        from zoo.families.language_model.torch_model import TorchLanguageModel
        from zoo.nn.awd_lstm import AwdLstm
        from zoo.nn.devices import choose_device
        from zoo.nn.saving import restore

        tokenizer = load_tokenizer(artifact.path(tokenizer_class(config.tokenizer).FILE).parent, config.tokenizer)
        weights = load_weights(artifact.path(WEIGHTS))
        network = restore(lambda: AwdLstm(tokenizer.size, config.model), weights, choose_device(device))
        return TorchLanguageModel(network, tokenizer)

    def evaluate(self, config: LanguageModelConfig, model: LanguageModel, request: EvalRequest) -> EvalResult:
        from zoo.families.language_model.evaluate import evaluate

        return evaluate(config, model, request)

    def data_baselines(self, config: LanguageModelConfig, evaluation: Evaluation) -> dict[str, Callable[[], object]]:
        from zoo.families.language_model.evaluate import word_frequencies

        return {"word frequencies": lambda: word_frequencies(config)} if evaluation.kind == "completion" else {}

    def run(
        self,
        model: LanguageModel,
        texts: list[str],
        *,
        max_tokens: int | None = None,
        temperature: float | None = None,
        top_k: int | None = None,
        top_p: float | None = None,
        repetition_penalty: float | None = None,
        seed: int | None = None,
        complete: bool = False,
        rank: bool = False,
        context: str | None = None,
    ) -> Iterator[dict[str, Any]]:
        sampling: dict[str, Any] = {
            "max_tokens": max_tokens,
            "temperature": temperature,
            "top_k": top_k,
            "top_p": top_p,
            "repetition_penalty": repetition_penalty,
            "seed": seed,
        }
        sampling = {name: value for name, value in sampling.items() if value is not None}
        if complete and rank:
            raise ZooError("Give either 'complete' or 'rank', not both.")
        if context is not None and not rank:
            raise ZooError("'context' is the text before the candidates of 'rank'. Add that option, or leave this out.")
        if not (complete or rank):
            batches = (model.generate(batch, **sampling) for batch in chunks(texts, PROMPTS_AT_ONCE))
            return ({"continuation": text} for batch in batches for text in batch)
        if unused := [name for name in sampling if rank or name != "top_k"]:
            raise ZooError(f"'{unused[0]}' has no effect with '{'rank' if rank else 'complete'}'. Leave it out.")
        if rank:
            return _ranks(model, texts, context or "")
        return _completions(model, texts, COMPLETIONS if top_k is None else top_k)

    def compares_texts(self, options: Mapping[str, Any]) -> bool:
        return bool(options.get("rank"))

    def show(self, text: str, result: dict[str, Any]) -> str:
        if "rank" in result:
            return f"{result['score']:.2f}\t{text}"
        if "completions" in result:
            pairs = zip(result["completions"], result["probabilities"], strict=True)
            return f"{text}: " + (", ".join(f"{word} {probability:.3f}" for word, probability in pairs) or "(no word)")
        return f"{text}{result['continuation']}"


def _completions(model: LanguageModel, texts: list[str], count: int) -> Iterator[dict[str, Any]]:
    require_count("top_k", count, 1)
    for text in texts:
        words = model.complete(text, count)
        yield {
            "typed": typed_part(text, words),
            "completions": [word for word, _ in words],
            "probabilities": [float(f"{probability:.4g}") for _, probability in words],
        }


def _ranks(model: LanguageModel, texts: list[str], context: str) -> Iterator[dict[str, Any]]:
    """In the order of the texts. Those that are the same share a rank."""
    ranked = model.rank(dict.fromkeys(texts).keys(), context)
    results = {text: {"score": round(score, 4), "rank": place} for place, (text, score) in enumerate(ranked, start=1)}
    return (dict(results[text]) for text in texts)
