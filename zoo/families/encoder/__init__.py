"""Sentence encoders from the Hub, unchanged. The artifact pins their files, and trains nothing."""

from collections.abc import Iterator
from typing import Any

from zoo.artifacts.artifact import Artifact
from zoo.families.base import EvalRequest, EvalResult, Family, Job, Trained
from zoo.families.encoder.config import EncoderConfig, EncoderMetadata
from zoo.families.encoder.model import SentenceEncoder
from zoo.hub.encoder_tokenizer import read_tokenizer
from zoo.settings import parse

DIGITS = 6


class SentenceEncoderFamily(Family[EncoderConfig, SentenceEncoder]):
    file_evaluation = "centroids"

    def check(self, config: EncoderConfig, request: EvalRequest) -> None:
        from zoo.families.encoder.evaluate import read_rows

        read_rows(request)

    def train(self, config: EncoderConfig, job: Job) -> Trained:
        from zoo.families.encoder.evaluate import TfIdfVectors
        from zoo.hub import encoders, sentence_encoders
        from zoo.nn.saving import count_parameters

        files = sentence_encoders.fetch(config.encoder)
        network = sentence_encoders.SentenceNetwork(files, ())
        learned = EncoderMetadata(
            width=network.pooling.width,
            max_tokens=sentence_encoders.max_tokens(files),
            credits=[config.encoder.credit()],
        )
        return Trained(
            parameters=count_parameters(network),
            training=None,
            learned=learned.model_dump(),
            baselines={"TF-IDF": TfIdfVectors},
            external=encoders.references(config.encoder, files),
        )

    def load(
        self, config: EncoderConfig, artifact: Artifact, device: str | None, *, precision: str = "float32"
    ) -> SentenceEncoder:
        from zoo.hub.encoders import set_precision
        from zoo.hub.sentence_encoders import SentenceNetwork
        from zoo.nn.devices import choose_device

        learned = parse(EncoderMetadata, artifact.manifest.learned, f"The manifest in {artifact.folder}")
        tokenizer, place = read_tokenizer(artifact.paths), choose_device(device)
        network = SentenceNetwork(artifact.paths, tokenizer.special_tokens).to(place).eval()
        set_precision(network.transformer, precision)
        return SentenceEncoder(network, tokenizer, learned)

    def evaluate(self, config: EncoderConfig, model: SentenceEncoder, request: EvalRequest) -> EvalResult:
        from zoo.families.encoder.evaluate import evaluate

        return evaluate(model, request)

    def run(self, model: SentenceEncoder, texts: list[str]) -> Iterator[dict[str, Any]]:
        for text, vector in zip(texts, model.embed(texts), strict=True):
            yield {"embedding": vector.astype(float).round(DIGITS).tolist() if text.strip() else None}

    def show(self, text: str, result: dict[str, Any]) -> str:
        return " ".join(map(str, result["embedding"] or "-"))
