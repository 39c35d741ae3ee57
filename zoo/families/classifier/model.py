"""The classifier that `zoo.load` returns, and the sliding windows in which it reads a long text."""

import itertools
import string
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property
from typing import NamedTuple, Protocol, overload

import numpy as np

from zoo.batching import WINDOWS_AT_ONCE, windows
from zoo.errors import ZooError, suggestion
from zoo.families.classifier.config import WindowedMetadata
from zoo.families.classifier.explanation import Question, Span, find_spans
from zoo.families.classifier.languages import LanguageGate
from zoo.numerics import expit, logit, softmax
from zoo.texts import chunks, even_text, text_chunks

LABELS_IN_REPR = 8
# In tokens. Reading the longer sentences twice would double the time, and their abuse is watered down either way.
MIN_SENTENCE, MAX_SENTENCE = 3, 20
# The logit of a text with no tokens.
NOTHING = -20.0
# Keeps log-odds finite.
LEAST_PROBABILITY = 1e-12
CAPITALS = string.ascii_uppercase.encode()


def probabilities(logits: np.ndarray, multi_label: bool) -> np.ndarray:
    found: np.ndarray = expit(logits) if multi_label else softmax(logits, axis=1)
    return found


class Prediction(NamedTuple):
    """`labels` are all that apply and `label` the best of them, or None if a multi-label model finds none.

    A text that the model cannot read has no verdict: `label` is None, `labels` is empty, and `scores` mean nothing.
    """

    label: str | None
    labels: list[str]
    scores: dict[str, float]


class Explanation(NamedTuple):
    """`spans` are the words that speak most for the label `target`, heaviest first.

    `categories` has the probability of each kind of finding, where the model has them. A text that the model cannot
    read has no `target`, spans or categories.
    """

    prediction: Prediction
    target: str | None
    spans: list[Span]
    categories: dict[str, float]


class Classifier(ABC):
    """A text classifier of any architecture: binary, multi-class or multi-label."""

    labels: list[str]
    """The labels, in the order of `predict_proba`'s columns."""
    multi_label: bool
    """Whether several labels can apply to one text."""
    thresholds: dict[str, float]
    """The probability from which each label applies. Multi-class models have none, and take the likeliest label."""

    languages: Sequence[str] = ()
    """The languages outside which the model gives no verdict. With none, it judges every text."""
    # Whether the model looks for something, so that the first of its exclusive labels means that nothing was found.
    detects = False
    # Whether its rows were read, and its macro F1 was measured, by the rules before release 0.5.
    legacy_labels = False
    # Such as "toxicity-en@1.0.0", once it is loaded.
    reference: str | None = None
    # The kinds of finding that it also scores, such as "insult".
    categories: Sequence[str] = ()

    def __init__(self, labels: Sequence[str], multi_label: bool, thresholds: Sequence[float]) -> None:
        self.labels, self.multi_label, self._thresholds = list(labels), multi_label, list(thresholds)
        self.thresholds = dict(zip(labels, thresholds, strict=False))

    def __repr__(self) -> str:
        labels = repr(self.labels) if len(self.labels) <= LABELS_IN_REPR else f"<{len(self.labels):,} labels>"
        return f"Classifier({self.reference!r}, labels={labels}, multi_label={self.multi_label})"

    @abstractmethod
    def _probabilities(self, texts: list[str]) -> np.ndarray:
        """[texts, labels] for a bounded number of checked texts."""

    def predict_proba(self, texts: str | Iterable[str]) -> np.ndarray:
        """Each label's probability: [labels] for one text, [texts, labels] for many."""
        blocks = (self._probabilities(list(map(even_text, chunk))) for chunk in text_chunks(texts))
        found = np.concatenate([np.zeros((0, len(self.labels))), *blocks])
        return found[0] if isinstance(texts, str) else found

    @overload
    def predict(self, texts: str) -> Prediction: ...  # type: ignore[overload-overlap]
    @overload
    def predict(self, texts: Iterable[str]) -> list[Prediction]: ...
    def predict(self, texts: str | Iterable[str]) -> Prediction | list[Prediction]:
        """The labels that apply at the stored thresholds, the likeliest first. None for text that it cannot read."""
        predictions = [prediction for prediction, _ in self.verdicts(texts)]
        return predictions[0] if isinstance(texts, str) else predictions

    @overload
    def can_read(self, texts: str) -> bool: ...  # type: ignore[overload-overlap]
    @overload
    def can_read(self, texts: Iterable[str]) -> list[bool]: ...
    def can_read(self, texts: str | Iterable[str]) -> bool | list[bool]:
        """Whether `predict` gives a verdict. If it does not, the text's probabilities mean nothing."""
        readable = [is_readable for _, is_readable in self.verdicts(texts)]
        return readable[0] if isinstance(texts, str) else readable

    def verdicts(self, given: str | Iterable[str]) -> Iterator[tuple[Prediction, bool]]:
        """What `predict` and `can_read` give for each text, in one pass."""
        for chunk in text_chunks(given):
            evened = list(map(even_text, chunk))
            yield from self._judge(evened, self._probabilities(evened))

    def findings(self, given: str | Iterable[str]) -> Iterator[tuple[Prediction, bool, dict[str, float]]]:
        """What `verdicts` gives for each text, and the probability of each of the model's categories, in one pass."""
        for chunk in text_chunks(given):
            evened = list(map(even_text, chunk))
            scores, categories = self._probabilities_and_categories(evened)
            for verdict, own in zip(self._judge(evened, scores), categories.tolist(), strict=True):
                yield *verdict, dict(zip(self.categories, own, strict=True))

    @overload
    def explain(self, texts: str, label: str | None = None) -> Explanation: ...  # type: ignore[overload-overlap]
    @overload
    def explain(self, texts: Iterable[str], label: str | None = None) -> list[Explanation]: ...
    def explain(self, texts: str | Iterable[str], label: str | None = None) -> Explanation | list[Explanation]:
        """The prediction, with the words that speak for `label`, or else for the predicted one.

        A model that looks for something, such as toxicity, always gives the words that speak for that. So a clean text
        has none, unless it was a near miss.
        """
        if label is not None and label not in self.labels:
            raise ZooError(f"The model has no label {label!r}. {suggestion(str(label), self.labels)}")
        explanations = [why for chunk in text_chunks(texts) for why in self._explain(chunk, label)]
        return explanations[0] if isinstance(texts, str) else explanations

    def _explain(self, texts: list[str], label: str | None) -> Iterator[Explanation]:
        evened = list(map(even_text, texts))
        scores, categories = self._probabilities_and_categories(evened)
        verdicts, margins = self._judge(evened, scores), self._margins(scores)
        if label is None:
            first = self._first_finding or 0
            columns = (scores - (self._thresholds or 0))[:, first:].argmax(axis=1) + first
        else:
            columns = np.full(len(texts), self.labels.index(label))
        questions = [
            Question(text if readable else "", column, own[column])
            for text, (_, readable), column, own in zip(
                texts, verdicts, columns.tolist(), margins.tolist(), strict=True
            )
        ]
        found = find_spans(questions, lambda parts: self._margins(self.predict_proba(parts)))
        for (prediction, readable), column, spans, own in zip(verdicts, columns, found, categories, strict=True):
            if readable:
                named = dict(zip(self.categories, own.tolist(), strict=True))
                yield Explanation(prediction, self.labels[column], spans, named)
            else:
                yield Explanation(prediction, None, [], {})

    def _judge(self, texts: list[str], scores: np.ndarray) -> list[tuple[Prediction, bool]]:
        chosen, refused = self.decide(scores), [False] * len(texts)
        if self.languages:
            first = self._first_finding
            flagged = [first is not None and any(row[first:]) for row in chosen.tolist()]
            refused = self._gate.unreadable(
                texts, flagged, lambda parts: self._margins(self.predict_proba(parts))[:, first:].max(axis=1).tolist()
            )
        verdicts = []
        for row, applies, order, is_refused in zip(
            scores.tolist(), chosen.tolist(), np.argsort(-scores).tolist(), refused, strict=True
        ):
            labels = [] if is_refused else [self.labels[index] for index in order if applies[index]]
            prediction = Prediction(labels[0] if labels else None, labels, dict(zip(self.labels, row, strict=True)))
            verdicts.append((prediction, not is_refused))
        return verdicts

    def _probabilities_and_categories(self, texts: list[str]) -> tuple[np.ndarray, np.ndarray]:
        return self._probabilities(texts), np.zeros((len(texts), 0))

    def _margins(self, scores: np.ndarray) -> np.ndarray:
        """Log-odds over each label's threshold, or over an even chance where there are no thresholds."""
        bounds = LEAST_PROBABILITY, 1 - LEAST_PROBABILITY
        thresholds = np.clip(self._thresholds or 1 / len(self.labels), *bounds)
        margins: np.ndarray = logit(scores.astype(np.float64).clip(*bounds)) - logit(thresholds)
        return margins

    @property
    def _first_finding(self) -> int | None:
        """The labels from this one on mean that something was found. None if they only sort texts into classes."""
        return None

    @cached_property
    def _gate(self) -> LanguageGate:
        return LanguageGate(self.languages)

    def decide(self, scores: np.ndarray) -> np.ndarray:
        """Which labels apply, as Booleans of the shape of `scores` [texts, labels]."""
        margins = scores - (self._thresholds or 0)
        chosen: np.ndarray = (
            margins >= 0 if self.multi_label else np.arange(len(self.labels)) == margins.argmax(axis=1)[:, None]
        )
        return chosen


class Windowing(NamedTuple):
    """How a text is read: in windows of `size` tokens, and also by sentence if there are `stops` that end one.

    A sentence's logits count `margin` less, so plain abuse is found amid any amount of polite text, while a sentence
    that is only doubtful is judged with its context.
    """

    size: int
    stops: frozenset[int] = frozenset()
    margin: float = 0.0


class WindowTokenizer(Protocol):
    windowing: Windowing

    def encode(self, texts: Sequence[str]) -> Sequence[Sequence[int]]: ...


class WindowScorer(Protocol):
    def logits(self, texts: Sequence[Sequence[int]], features: np.ndarray) -> np.ndarray:
        """[texts, outputs] for token ids and `text_features`."""


class TextScorer(Protocol):
    def logits(self, texts: Sequence[str]) -> np.ndarray:
        """[texts, outputs] for whole texts."""


class WindowLogits(NamedTuple):
    """The `logits` of every span, and their `margins`. Text i's spans begin at `starts[i]`."""

    logits: np.ndarray
    margins: np.ndarray
    starts: np.ndarray

    def pooled(self, mean: bool = False) -> np.ndarray:
        """Each text's highest logits, or their `mean`."""
        if mean:
            counts = np.diff(self.starts, append=len(self.logits))
            means: np.ndarray = np.add.reduceat(self.logits, self.starts) / counts[:, None]
            return means
        found: np.ndarray = np.maximum.reduceat(self.logits - self.margins[:, None], self.starts)
        return found


def text_features(texts: Sequence[str]) -> np.ndarray:
    """Each text's fraction of capitals and its fraction of distinct words, as it was typed."""
    rows = [
        (_capitals(text) / max(1, len(text)), len(set(words := text.split())) / max(1, len(words))) for text in texts
    ]
    return np.array(rows, np.float32).reshape(-1, 2)


def _capitals(text: str) -> int:
    # Deleting bytes is many times as fast as asking each character.
    return len(text) - len(text.encode().translate(None, CAPITALS)) if text.isascii() else sum(map(str.isupper, text))


def sentences(ids: Sequence[int], stops: frozenset[int]) -> list[Sequence[int]]:
    """The short sentences of a text that has several. A fragment, such as an initial, stays with what follows it."""
    if stops.isdisjoint(ids[MIN_SENTENCE - 1 : -1]):
        return []
    cuts = [0]
    for place in [place for place, token in enumerate(ids, start=1) if token in stops]:
        if place < len(ids) and place - cuts[-1] >= MIN_SENTENCE and ids[place] not in stops:
            cuts.append(place)
    spans = itertools.pairwise([*cuts, len(ids)]) if len(cuts) > 1 else ()
    return [ids[start:stop] for start, stop in spans if stop - start <= MAX_SENTENCE]


def score_windows(
    network: WindowScorer, encoded: Sequence[Sequence[int]], features: np.ndarray, windowing: Windowing
) -> WindowLogits:
    """Run the network on each text's windows and short sentences, a bounded number at a time."""

    def spans() -> Iterator[tuple[Sequence[int], int, float]]:
        for row, ids in enumerate(encoded):
            for window in windows(ids, windowing.size):
                yield window, row, 0.0
            for sentence in sentences(ids, windowing.stops):
                yield sentence, row, windowing.margin

    blocks, owners, margins = [], list[int](), list[float]()
    for block in chunks(spans(), WINDOWS_AT_ONCE):
        texts, rows, block_margins = zip(*block, strict=True)
        blocks.append(network.logits(texts, features[list(rows)]))
        owners += rows
        margins += block_margins
    starts = np.searchsorted(owners, np.arange(len(encoded)))
    return WindowLogits(np.concatenate(blocks).astype(np.float64), np.array(margins), starts)


def label_probabilities(logits: np.ndarray, multi_label: bool) -> np.ndarray:
    return probabilities(logits if multi_label else np.pad(logits, ((0, 0), (1, 0))), multi_label)


class WindowedClassifier(Classifier):
    """Reads a long text in sliding windows, and takes their highest logits, or their mean if it has a `window`.

    Its probabilities are the mean over `networks`, an ensemble with one network for each fold. The logits of any
    `ngrams` are added to each network's.
    """

    detects = True

    def __init__(
        self,
        networks: Sequence[WindowScorer],
        tokenizer: WindowTokenizer,
        learned: WindowedMetadata,
        ngrams: TextScorer | None = None,
    ) -> None:
        super().__init__(learned.labels, learned.multi_label, learned.thresholds)
        self.networks, self.tokenizer, self._ngrams = networks, tokenizer, ngrams
        self.window, self.legacy_labels = learned.window, learned.legacy_labels
        self.categories, self._outputs = learned.categories, learned.outputs
        self.languages = learned.languages

    @property
    def _first_finding(self) -> int | None:
        if self.window:
            return None
        return 0 if self.multi_label else 1

    @cached_property
    def _gate(self) -> LanguageGate:
        return LanguageGate(self.languages, getattr(self.tokenizer, "lexicon", ()))

    def category_probabilities(self, texts: Iterable[str]) -> np.ndarray:
        """The probability of each of the `categories`, [texts, categories]."""
        blocks = (self._probabilities_and_categories(list(map(even_text, chunk)))[1] for chunk in text_chunks(texts))
        return np.concatenate([np.zeros((0, len(self.categories))), *blocks])

    def _probabilities(self, texts: list[str]) -> np.ndarray:
        return self._probabilities_and_categories(texts)[0]

    def _probabilities_and_categories(self, texts: list[str]) -> tuple[np.ndarray, np.ndarray]:
        logits = self._logits(texts)
        each = [label_probabilities(own[:, : self._outputs], self.multi_label) for own in logits]
        return np.mean(each, axis=0), expit(logits[:, :, self._outputs :]).mean(axis=0)

    def _logits(self, texts: list[str]) -> np.ndarray:
        """[networks, texts, logits]: those of the labels, and then those of the categories."""
        encoded, features = self.tokenizer.encode(texts), text_features(texts)
        windowing = Windowing(self.window) if self.window else self.tokenizer.windowing
        each = [
            score_windows(network, encoded, features, windowing).pooled(mean=bool(self.window))
            for network in self.networks
        ]
        logits = np.array(each)
        if self._ngrams:
            logits[:, :, : self._outputs] += self._ngrams.logits(texts)
        return np.where([[not ids] for ids in encoded], NOTHING, logits)
