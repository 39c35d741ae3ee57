"""Measuring a reorderer on shuffled sentences, and the baselines that it is compared with."""

import itertools
import random
from collections.abc import Iterable, Iterator

import numpy as np
import torch
from torch import Tensor

from zoo.artifacts.results import Row, Table
from zoo.batching import END
from zoo.data.ngram import NGram
from zoo.errors import ZooError
from zoo.families.base import EvalRequest, EvalResult
from zoo.families.reorder.config import Decoding, ReorderConfig
from zoo.families.reorder.data import PLAIN, TEST, TYPED, prepare, split_sentences
from zoo.families.reorder.features import WORD, Vocabulary, plain_words
from zoo.families.reorder.model import BeamReorderer
from zoo.families.reorder.search import Bags, Hypotheses, Scorer
from zoo.metrics.ordering import bleu, substring_score
from zoo.metrics.values import fraction_tolerance, hit_rate, ratio
from zoo.progress import report

QUICK_SENTENCES = 60
# The most sentences of the test split that each kind is scored on.
SCORED = {"common": 10_000, "typed": 3000, "unknown": 3000, "long": 500}
LENGTH_STEPS = (1, 6, 11, 16, 21, 31)
BASELINE_ORDER = 3


class Shuffler:
    """A baseline that gives a random order."""

    def __init__(self, vocabulary: Vocabulary) -> None:
        self.vocabulary = vocabulary

    def reorder(self, texts: Iterable[str]) -> list[str]:
        sample = random.Random(0).sample
        return [" ".join(sample(words, len(words))) for words in map(str.split, texts)]


class NGramReorderer(BeamReorderer):
    """A baseline that gives the order which a Kneser-Ney trigram model finds likeliest."""

    def __init__(self, words: np.ndarray, lengths: np.ndarray, vocabulary: Vocabulary, config: ReorderConfig) -> None:
        """Count `words`, which are the vocabulary's ids for sentences of these `lengths`."""
        decoding = Decoding(beam=config.decoding.beam, choice="likeliest")
        super().__init__(vocabulary, config.model.max_words, decoding, torch.device("cpu"))
        stream = np.insert(words + 1, np.cumsum(lengths) - lengths, END)
        self._ngram = NGram(stream, vocabulary.sizes[WORD] + 1, BASELINE_ORDER)

    def _scorer(self, bags: Bags, beam: int) -> Scorer:
        return _KneserNeyScorer(self._ngram, bags.features[:, :, WORD].numpy() + 1)


class _KneserNeyScorer:
    def __init__(self, ngram: NGram, words: np.ndarray) -> None:
        self._ngram, self._words = ngram, words
        # The context that each row would have after each word.
        self._after = np.tile(ngram.start(), (*words.shape, 1))

    def __call__(self, rows: Hypotheses) -> Tensor:
        bags, parents, orders, left, allowed = (part.numpy() for part in rows)
        contexts, (row, word) = self._after[parents, orders[:, -1] if orders.size else 0], np.nonzero(allowed)
        probabilities, after = self._ngram.step(contexts[row], self._words[bags[row], word])
        ends = left.sum(axis=1)[row] == 1
        probabilities[ends] *= self._ngram.step(after[ends], np.full(ends.sum(), END))[0]
        scores, self._after = np.zeros(left.shape, np.float32), np.zeros((*left.shape, BASELINE_ORDER), np.int64)
        scores[row, word], self._after[row, word] = np.log(probabilities), after
        return torch.from_numpy(scores)


def check(config: ReorderConfig, request: EvalRequest) -> None:
    if next(_sentences(config, request), None) is None:
        raise _nothing(request)


def evaluate(config: ReorderConfig, model: BeamReorderer | Shuffler, request: EvalRequest) -> EvalResult:
    sentences = _sentences(config, request)
    if request.evaluation.kind == "unknown":
        sentences = (text for text in sentences if any(word not in model.vocabulary.ids for word in text.split()))
    limit = QUICK_SENTENCES if request.quick else None if request.data else SCORED[request.evaluation.kind]
    if not (wanted := list(itertools.islice(sentences, limit))):
        raise _nothing(request)
    sample = random.Random(0).sample
    found = model.reorder([" ".join(sample(words, len(words))) for words in map(str.split, wanted)])

    scores = np.array(list(map(substring_score, found, wanted)))
    metrics = {
        "score": ratio(scores, np.ones(len(scores)))._replace(tolerance=fraction_tolerance(len(scores))),
        "exact_match": hit_rate(scores == 1, tuple(wanted)),
        "bleu": bleu(found, wanted),
    }
    lengths = np.array([len(text.split()) for text in wanted])
    steps = np.digitize(lengths, LENGTH_STEPS)
    rows: list[Row] = []
    for part in (steps == step for step in np.unique(steps)):
        means = float(scores[part].mean()), float((scores[part] == 1).mean())
        rows.append([f"{lengths[part].min()} to {lengths[part].max()}", int(part.sum()), *means])
    title = f"By length: {request.evaluation.title or 'this file'}"
    table = Table(title=title, columns=["words", "sentences", "score", "exact match"], rows=rows)
    return EvalResult(metrics, (table,) if len(rows) > 1 else ())


def _sentences(config: ReorderConfig, request: EvalRequest) -> Iterator[str]:
    kind = request.evaluation.kind
    if request.data is not None:
        given = list(split_sentences(request.data, config.sentences.boundary))
        given = given if kind == "typed" else [plain_words(" ".join(words)) for words in given]
        kept = [" ".join(words) for words in given if 1 < len(words) <= config.model.max_words]
        if left_out := len(given) - len(kept):
            report(f"{left_out} sentences have one word or over {config.model.max_words}, and are not scored")
        return iter(kept)
    if not (data := {name: each for name, each in request.own_data().items() if each.source.split != "train"}):
        return iter(())
    sentences = prepare(config, data)
    long = sentences.lengths[:, PLAIN] > config.sentences.common_length
    fits = {"common": sentences.common, "unknown": ~long, "long": long, "typed": True}[kind]
    held = np.flatnonzero((sentences.splits == TEST) & fits)
    return (
        sentences.text(index, TYPED if kind == "typed" else PLAIN) for index in held[sentences.hashes[held].argsort()]
    )


def _nothing(request: EvalRequest) -> ZooError:
    if request.data:
        return ZooError(f"{request.data.files[0]} has no sentence to measure on.")
    return ZooError(f"The test split has no '{request.evaluation.kind}' sentence. Add text, or raise 'split.test'.")
