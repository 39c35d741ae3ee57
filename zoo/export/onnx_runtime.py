"""Exported models, run by onnxruntime without torch. They are the same classes as those that `zoo.load` gives.

A loader imports what only its kind of model needs, since a deployment has only the libraries of its own export.
"""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from zoo.artifacts.weights import load_weights
from zoo.batching import END, Limits, padded_groups
from zoo.data.tokenizers import TokenizerSettings, load_tokenizer
from zoo.export.onnx_folder import Exported, Session
from zoo.families.classifier import load_ngrams
from zoo.families.classifier.config import WindowedMetadata
from zoo.families.classifier.model import Classifier, WindowedClassifier
from zoo.families.classifier.recurrent.config import RecurrentConfig
from zoo.families.classifier.recurrent.tokenizer import TOKENIZER_FILE, RecurrentTokenizer
from zoo.families.language_model.model import LanguageModel
from zoo.numerics import log_softmax_at

if TYPE_CHECKING:
    from zoo.families.encoder.model import SentenceEncoder
    from zoo.nn.scoring import Scores

LANGUAGE_MODEL_LIMITS, POSITIONS_AT_ONCE = Limits(8192, 200), 512
# Larger batches are no quicker on a CPU, and onnxruntime keeps the memory of the largest.
CLASSIFIER_LIMITS = Limits(1024, 64)


class OnnxLanguageModel(LanguageModel):
    def __init__(self, exported: Exported) -> None:
        tokenizer = load_tokenizer(exported.folder, exported.section("tokenizer", TokenizerSettings))
        self._session = exported.session()
        self._widths = {each.name: each.shape[2] for each in self._session.get_inputs()[1:]}
        super().__init__(tokenizer, [*self._widths.values()][-1])

    def _run(self, ids: np.ndarray, state: list[np.ndarray] | None) -> tuple[np.ndarray, np.ndarray, list[np.ndarray]]:
        state = state or [np.zeros((1, len(ids), width), np.float32) for width in self._widths.values()]
        logits, states, *state = self._session.run(None, {"ids": ids, **dict(zip(self._widths, state, strict=True))})
        return logits, states, state

    def _steps(self, ids: np.ndarray, state: list[np.ndarray] | None) -> tuple[np.ndarray, list[np.ndarray]]:
        logits, _, state = self._run(ids, state)
        return logits[:, -1], state

    def _windows(self, encoded: list[list[int]]) -> Iterator[tuple[np.ndarray, ...]]:
        """For each window of a batch of texts: their rows, logits, states, next tokens and padding mask."""
        for rows, ids, lengths in padded_groups([[END, *each, END] for each in encoded], LANGUAGE_MODEL_LIMITS):
            state, size = None, max(1, POSITIONS_AT_ONCE // len(rows))
            for start in range(0, ids.shape[1] - 1, size):
                places = np.arange(start, min(start + size, ids.shape[1] - 1))
                logits, states, state = self._run(ids[:, places], state)
                yield rows, logits, states, ids[:, places + 1], places < lengths[:, None] - 1

    def _log_probabilities(self, encoded: list[list[int]]) -> np.ndarray:
        totals = np.zeros(len(encoded))
        for rows, logits, _, targets, mask in self._windows(encoded):
            totals[rows] += (log_softmax_at(logits, targets) * mask).sum(axis=1, dtype=float)
        return totals

    def score(self, texts: Sequence[str]) -> "Scores":
        """What measuring needs to know of each text."""
        from zoo.nn.scoring import Scores

        encoded = [self.tokenizer.encode(text) for text in texts]
        totals, hits = np.zeros(len(texts)), np.zeros(len(texts))
        for rows, logits, _, targets, mask in self._windows(encoded):
            totals[rows] += (log_softmax_at(logits, targets) * mask).sum(axis=1, dtype=float)
            hits[rows] += ((logits.argmax(axis=2) == targets) & mask).sum(axis=1)
        return Scores(totals, np.array([len(ids) + 1 for ids in encoded]), hits)

    def score_stream(self, stream: np.ndarray) -> "Scores":
        """The same for texts that each begin with END, carrying the state from one to the next."""
        from zoo.nn.scoring import Scores

        parts = [
            (log_softmax_at(logits, targets)[0], logits[0].argmax(axis=1) == targets[0])
            for _, logits, _, targets, _ in self._windows([stream[1:].tolist()])
        ]
        starts = np.flatnonzero(stream == END)
        totals, hits = (np.add.reduceat(np.concatenate(part), starts, dtype=float) for part in zip(*parts, strict=True))
        return Scores(totals, np.diff(starts, append=len(stream)), hits)

    def _state_sums(self, encoded: list[list[int]]) -> np.ndarray:
        sums = np.zeros((len(encoded), self._width))
        for rows, _, states, _, mask in self._windows(encoded):
            sums[rows] += (states * mask[:, :, None]).sum(axis=1)
        return sums


class OnnxScorer:
    """Stands in for a classifier's or an encoder's network. It gives one `output` of the graph.

    `special_tokens` are the ids that go before each text, and those that go after it.
    """

    def __init__(
        self, session: Session, output: str, special_tokens: tuple[Sequence[int], Sequence[int]] = ((), ())
    ) -> None:
        self._session, self._output, self._special_tokens = session, output, special_tokens
        self._inputs = [each.name for each in session.get_inputs()]

    def logits(self, texts: Sequence[Sequence[int]], features: np.ndarray) -> np.ndarray:
        (before, after), order, blocks = self._special_tokens, [], []
        for rows, ids, lengths in padded_groups([[*before, *text, *after] for text in texts], CLASSIFIER_LIMITS):
            given = {"ids": ids, "lengths": lengths, "features": features[rows]}
            order.append(rows)
            blocks += self._session.run([self._output], {name: given[name] for name in self._inputs})
        found: np.ndarray = np.concatenate(blocks)[np.argsort(np.concatenate(order))]
        return found

    def read(self, texts: Sequence[Sequence[int]]) -> np.ndarray:
        return self.logits(texts, np.zeros((len(texts), 0)))


def load_ulmfit(exported: Exported) -> Classifier:
    from zoo.families.classifier.linear import LINEAR_WEIGHTS, LinearModel
    from zoo.families.classifier.ulmfit.config import UlmfitMetadata
    from zoo.families.classifier.ulmfit.model import UlmfitClassifier

    learned = exported.section("learned", UlmfitMetadata)
    tokenizer = load_tokenizer(exported.folder, exported.section("tokenizer", TokenizerSettings))
    linear = LinearModel.restore(load_weights(exported.folder / LINEAR_WEIGHTS), len(learned.labels), learned.splitting)
    return UlmfitClassifier(OnnxScorer(exported.session(), "logits", ([END], [])), linear, tokenizer, learned)


def load_recurrent(exported: Exported) -> Classifier:
    session = exported.session()
    folds = [OnnxScorer(session, output.name) for output in session.get_outputs()]
    tokenizer = RecurrentTokenizer.load(exported.folder / TOKENIZER_FILE, exported.section("settings", RecurrentConfig))
    learned = exported.section("learned", WindowedMetadata)
    return WindowedClassifier(folds, tokenizer, learned, load_ngrams(learned, exported.folder.joinpath))


def load_transformer(exported: Exported) -> Classifier:
    from zoo.families.classifier.encoder.config import WindowedEncoder
    from zoo.families.classifier.encoder.tokenizer import EncoderTokenizer

    tokenizer = EncoderTokenizer(_files(exported), exported.section("encoder", WindowedEncoder).max_tokens)
    scorer = OnnxScorer(exported.session(), "logits_0", tokenizer.special_tokens)
    learned = exported.section("learned", WindowedMetadata)
    return WindowedClassifier([scorer], tokenizer, learned, load_ngrams(learned, exported.folder.joinpath))


def load_probe(exported: Exported) -> Classifier:
    from zoo.families.classifier.encoder.tokenizer import EncoderTokenizer
    from zoo.families.classifier.linear import LINEAR_WEIGHTS, LinearModel
    from zoo.families.classifier.probe.config import ProbeMetadata
    from zoo.families.classifier.probe.model import ProbeClassifier

    learned = exported.section("learned", ProbeMetadata)
    tokenizer = EncoderTokenizer(_files(exported), learned.max_tokens)
    linear = LinearModel.restore(load_weights(exported.folder / LINEAR_WEIGHTS), len(learned.labels), learned.splitting)
    return ProbeClassifier(
        OnnxScorer(exported.session(), "logits", tokenizer.special_tokens), linear, tokenizer, learned
    )


def load_sentence_encoder(exported: Exported) -> "SentenceEncoder":
    from zoo.families.encoder.config import EncoderMetadata
    from zoo.families.encoder.model import SentenceEncoder
    from zoo.hub.encoder_tokenizer import read_tokenizer

    tokenizer = read_tokenizer(_files(exported))
    special_tokens = tokenizer.special_tokens[:1], tokenizer.special_tokens[1:]
    network = OnnxScorer(exported.session(), "vectors", special_tokens)
    return SentenceEncoder(network, tokenizer, exported.section("learned", EncoderMetadata))


def _files(exported: Exported) -> dict[str, Path]:
    return {name: exported.folder / name for name in exported.manifest.files}
