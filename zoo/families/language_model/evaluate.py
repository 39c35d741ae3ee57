"""Measuring a language model on text and on minimal pairs, and the n-gram baseline that it is compared with."""

import itertools
import math
from collections.abc import Iterable, Iterator, Sequence
from typing import Protocol, runtime_checkable

import numpy as np

from zoo.batching import END
from zoo.data.corpus import prepare
from zoo.data.documents import read_documents, read_records
from zoo.data.fetch import fetch
from zoo.data.ngram import NGram
from zoo.data.tokenizers import Tokenizer
from zoo.errors import ZooError
from zoo.families.base import EvalRequest, EvalResult
from zoo.families.language_model import evaluate_typing
from zoo.families.language_model.config import LanguageModelConfig
from zoo.families.language_model.evaluate_typing import WordFrequencies
from zoo.families.language_model.model import LanguageModel
from zoo.metrics.values import exponential, fraction, fraction_tolerance, ratio
from zoo.nn.scoring import Scores
from zoo.texts import chunks

QUICK_TEXTS = 100


@runtime_checkable
class NetworkScorer(Protocol):
    """A language model, whether torch or onnxruntime runs it."""

    tokenizer: Tokenizer

    def score(self, texts: Sequence[str]) -> Scores: ...
    def score_stream(self, stream: np.ndarray) -> Scores: ...


class NGramBaseline:
    """A Kneser-Ney n-gram model that scores texts as a language model does."""

    def __init__(self, stream: np.ndarray, tokenizer: Tokenizer, order: int) -> None:
        self.tokenizer, self._ngram = tokenizer, NGram(stream, tokenizer.size, order)

    def score(self, texts: Sequence[str]) -> Scores:
        encoded = [[END, *self.tokenizer.encode(text)] for text in texts]
        lengths = np.array([len(ids) for ids in encoded])
        log_probabilities = np.log(self._ngram.probabilities(np.concatenate(encoded)))
        return Scores(np.add.reduceat(log_probabilities, np.cumsum(lengths) - lengths), lengths, None)


def word_frequencies(config: LanguageModelConfig) -> WordFrequencies:
    """Of the training text. Sources that are only trained on, such as a related language, are left out."""
    sources = {name: source for name, source in config.data.items() if source.split != "train"}
    if all(source.split for source in sources.values()):
        sources = config.data
    corpus = prepare({name: fetch(source) for name, source in sources.items()}, config.split)
    return WordFrequencies(corpus.training_text())


def check(config: LanguageModelConfig, request: EvalRequest) -> None:
    if request.evaluation.kind == "completion":
        evaluate_typing.require_words(list(_texts(config, request)))
    elif request.evaluation.kind == "ranking":
        evaluate_typing.with_faults(list(_texts(config, request)))
    else:
        for _ in _pairs(request) if request.evaluation.kind == "pairs" else _texts(config, request):
            pass


def evaluate(
    config: LanguageModelConfig, model: LanguageModel | NGramBaseline | WordFrequencies, request: EvalRequest
) -> EvalResult:
    if request.evaluation.kind in ("completion", "ranking"):
        if isinstance(model, NGramBaseline):
            return EvalResult({})
        sentences = [text for text in _texts(config, request) if text]
        if isinstance(model, LanguageModel) and request.evaluation.kind == "ranking":
            return EvalResult(evaluate_typing.measure_ranking(model, sentences, request.quick))
        return EvalResult(evaluate_typing.measure_completion(model, sentences, request.quick))
    assert isinstance(model, NetworkScorer | NGramBaseline)
    limit = QUICK_TEXTS if request.quick else None
    if request.evaluation.kind == "pairs":
        pairs = _pairs(request)[:limit]
        good, bad = (model.score(side).log_probabilities for side in zip(*pairs, strict=True))
        return EvalResult({"pair_accuracy": fraction(int((good > bad).sum()), len(pairs))})

    texts = itertools.islice(_texts(config, request), limit)
    parts, sizes = [], []
    if config.training.continuous and request.data is None and isinstance(model, NetworkScorer):
        stream = []
        for text in texts:
            stream += [END, *model.tokenizer.encode(text)]
            sizes.append(len(text.encode()))
        parts.append(model.score_stream(np.array(stream)))
    else:
        for chunk in chunks(texts):
            parts.append(model.score(chunk))
            sizes += [len(text.encode()) for text in chunk]

    nats = -np.concatenate([part.log_probabilities for part in parts])
    tokens = np.concatenate([part.tokens for part in parts])
    metrics = {}
    # An unknown-word token is cheap to predict, so bits per byte would flatter a lossy tokenizer.
    if model.tokenizer.lossless:
        metrics["bits_per_byte"] = ratio(nats / math.log(2), np.array(sizes))
    metrics["perplexity"] = exponential(ratio(nats, tokens))
    if hits := [part.hits for part in parts if part.hits is not None]:
        # Like perplexity, it depends on the tokenizer, so models are not compared by it.
        metrics["accuracy"] = ratio(np.concatenate(hits), tokens)._replace(
            tolerance=fraction_tolerance(int(tokens.sum())), resampling=None
        )
    return EvalResult(metrics)


def _pairs(request: EvalRequest) -> list[list[str]]:
    assert request.data is not None
    if not (pairs := list(read_records(request.data))):
        raise ZooError(f"{request.data.files[0]} holds no sentence pairs.")
    return pairs


def _texts(config: LanguageModelConfig, request: EvalRequest) -> Iterator[str]:
    documents: Iterable[Iterable[str]]
    if request.data is not None:
        documents, fault = read_documents(request.data), f"{request.data.files[0]} holds no text to measure on."
    else:
        corpus = prepare(request.own_data(), config.split)
        documents = (corpus.paragraphs(name, "test") for name in corpus.sources)
        fault = "The test split holds no text to measure on. Raise 'split.test', or give the evaluation its own 'data'."
    found = False
    for text in itertools.chain.from_iterable(documents):
        found = found or bool(text)
        yield text
    if not found:
        raise ZooError(fault)
