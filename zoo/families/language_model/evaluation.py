"""Measuring a language model, or its n-gram baseline, on text and on grammar pairs."""

import itertools
import math
from collections.abc import Iterable, Iterator

import numpy as np

from zoo.data.corpus import prepare
from zoo.data.documents import read_documents, read_records
from zoo.data.tokenizers import END
from zoo.errors import ZooError
from zoo.families.contract import Measured, Test
from zoo.families.language_model.baseline import Baseline
from zoo.families.language_model.config import Config
from zoo.families.language_model.model import LanguageModel
from zoo.metrics.figures import exponential, ratio, share, share_tolerance
from zoo.nn.scoring import score_stream
from zoo.texts import chunks

QUICK_TEXTS = 100


def check(config: Config, test: Test) -> None:
    for _ in _pairs(test) if test.evaluation.kind == "pairs" else _texts(config, test):
        pass


def evaluate(config: Config, model: LanguageModel | Baseline, test: Test) -> Measured:
    limit = QUICK_TEXTS if test.quick else None
    if test.evaluation.kind == "pairs":
        pairs = _pairs(test)[:limit]
        good, bad = (model.score(side).log_probabilities for side in zip(*pairs, strict=True))
        return Measured({"pair_accuracy": share(int((good > bad).sum()), len(pairs))})

    texts = itertools.islice(_texts(config, test), limit)
    parts, sizes = [], []
    if config.training.continuous and test.data is None and isinstance(model, LanguageModel):
        stream = []
        for text in texts:
            stream += [END, *model.tokenizer.encode(text)]
            sizes.append(len(text.encode()))
        parts.append(score_stream(model.network, np.array(stream)))
    else:
        for chunk in chunks(texts):
            parts.append(model.score(chunk))
            sizes += [len(text.encode()) for text in chunk]

    nats = -np.concatenate([part.log_probabilities for part in parts])
    tokens = np.concatenate([part.tokens for part in parts])
    figures = {}
    # An unknown-word mark is cheap to predict, so bits per byte would flatter a lossy tokenizer.
    if model.tokenizer.lossless:
        figures["bits_per_byte"] = ratio(nats / math.log(2), np.array(sizes))
    figures["perplexity"] = exponential(ratio(nats, tokens))
    if hits := [part.hits for part in parts if part.hits is not None]:
        figures["accuracy"] = ratio(np.concatenate(hits), tokens)._replace(tolerance=share_tolerance(int(tokens.sum())))
    return Measured(figures)


def _pairs(test: Test) -> list[list[str]]:
    assert test.data is not None
    if not (pairs := list(read_records(test.data))):
        raise ZooError(f"{test.data.files[0]} holds no sentence pairs.")
    return pairs


def _texts(config: Config, test: Test) -> Iterator[str]:
    documents: Iterable[Iterable[str]]
    if test.data is not None:
        documents, fault = read_documents(test.data), f"{test.data.files[0]} holds no text to measure on."
    else:
        corpus = prepare(test.own_data(), config.split)
        documents = (corpus.paragraphs(name, "test") for name in corpus.sources)
        fault = "The test split holds no text to measure on. Raise 'split.test', or give the evaluation its own 'data'."
    found = False
    for text in itertools.chain.from_iterable(documents):
        found = found or bool(text)
        yield text
    if not found:
        raise ZooError(fault)
