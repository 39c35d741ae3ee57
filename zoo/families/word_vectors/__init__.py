"""Static word vectors, loaded as gensim's KeyedVectors.

Loading them does not import torch. Reading a recipe or rendering a card does not import gensim either, so the methods
below import the modules that need it.
"""

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

from zoo.artifacts.artifact import Artifact
from zoo.families.base import EvalRequest, EvalResult, Family, Job, Trained
from zoo.families.word_vectors.config import LanguageModelPart, WordVectorsConfig
from zoo.texts import require_count

if TYPE_CHECKING:
    from gensim.models import KeyedVectors


class WordVectorsFamily(Family[WordVectorsConfig, "KeyedVectors"]):
    file_evaluation = "synonyms"

    def parents(self, config: WordVectorsConfig) -> list[str]:
        return [part.parent for part in config.parts.values() if isinstance(part, LanguageModelPart)]

    def check(self, config: WordVectorsConfig, request: EvalRequest) -> None:
        from zoo.families.word_vectors.evaluate import check

        check(request, config)

    def train(self, config: WordVectorsConfig, job: Job) -> Trained | None:
        from zoo.families.word_vectors.train import train

        return train(config, job)

    def load(self, config: WordVectorsConfig, artifact: Artifact, device: str | None) -> "KeyedVectors":
        from zoo.families.word_vectors.saving import load

        return load(config, artifact)

    def evaluate(self, config: WordVectorsConfig, model: "KeyedVectors", request: EvalRequest) -> EvalResult:
        from zoo.families.word_vectors.evaluate import evaluate

        return evaluate(model, request, config)

    def run(self, model: "KeyedVectors", texts: list[str], *, top_k: int = 10) -> Iterator[dict[str, Any]]:
        from zoo.families.word_vectors.model import nearest

        require_count("top_k", top_k, 1)
        for text in texts:
            found = nearest(model, text, top_k)
            yield {
                "neighbours": [word for word, _ in found],
                "similarities": [round(score, 4) for _, score in found],
            }

    def show(self, text: str, result: dict[str, Any]) -> str:
        pairs = zip(result["neighbours"], result["similarities"], strict=True)
        return f"{text}: " + (", ".join(f"{word} {score:.2f}" for word, score in pairs) or "(not in the vocabulary)")
