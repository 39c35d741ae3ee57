"""Scoring a neural resolver on validation documents, and tuning its thresholds and biases there by grid search."""

import dataclasses
import itertools
from collections.abc import Iterable, Sequence

import numpy as np

from zoo.data.coreference.document import Document
from zoo.families.coref.config import Calibration
from zoo.families.coref.entities import EntityResolver
from zoo.families.coref.model import entities_of
from zoo.families.coref.neural import EncodedText, NeuralResolver, Ranking
from zoo.metrics.coreference import cluster_counts, scores

THRESHOLDS, NOVELTIES = (0.0, -0.5, -1.0, -1.5), (0.0, -0.5, 0.5, 1.0, 1.5)
# An `EntityResolver` has more settings, which are searched one at a time.
ENTITY_SEARCH = (
    ("threshold", THRESHOLDS),
    ("novelty", NOVELTIES),
    # Long documents score alike at 0, but a pronoun in a short text seldom starts an entity.
    ("pronoun_novelty", (-1.0, -2.0)),
    ("singleton_margin", (0.0, 0.5, 1.0)),
    ("threshold", THRESHOLDS),
)


class SchemeValidation:
    """One scheme's validation documents, which the network has read. Each score is the CoNLL F1."""

    def __init__(
        self, resolver: NeuralResolver, scheme: int, documents: Sequence[Document], encoded: Sequence[EncodedText]
    ) -> None:
        self._resolver, self._scheme, self._documents, self._encoded = resolver, scheme, documents, encoded
        self._rankings: dict[float | None, list[tuple[Document, Ranking | None]]] = {}
        self._given: dict[tuple[float, float], float] = {}

    def given(self, calibration: Calibration) -> float:
        if (key := (calibration.novelty, calibration.pronoun_novelty)) not in self._given:
            self._given[key] = self._score(self._linked(calibration, None))
        return self._given[key]

    def raw(self, calibration: Calibration) -> float:
        linked = zip(self._linked(calibration, calibration.threshold), self._encoded, strict=True)
        return self._score(self._resolver.prune(*each, self._scheme, calibration) for each in linked)

    def calibrate(self) -> Calibration:
        name = self._resolver.schemes[self._scheme]
        if not isinstance(self._resolver, EntityResolver):
            grid = itertools.product(THRESHOLDS, NOVELTIES)
            options = (Calibration(scheme=name, threshold=low, novelty=bias) for low, bias in grid)
            return max(options, key=lambda each: self.given(each) + self.raw(each))
        best = Calibration(scheme=name, threshold=THRESHOLDS[2], pronoun_novelty=-1.0)
        for key, values in ENTITY_SEARCH:
            best = max((best.model_copy(update={key: value}) for value in values), key=self.raw)
        return max((best.model_copy(update={"given_novelty": bias}) for bias in NOVELTIES), key=self._given_overall)

    def _given_overall(self, calibration: Calibration) -> float:
        """With singletons the CoNLL F1 rewards leaving mentions apart, so the score without them counts too."""
        linked = self._linked(calibration.for_given(), None)
        return self._score(linked) + self._score(linked, singletons=False)

    def _linked(self, calibration: Calibration, threshold: float | None) -> list[Document]:
        """With no `threshold`, the mentions are given."""
        if threshold not in self._rankings:
            self._rankings[threshold] = [
                self._rank(*each, threshold) for each in zip(self._documents, self._encoded, strict=True)
            ]
        return [
            dataclasses.replace(found, entities=entities_of(self._resolver.decode(ranking, calibration).antecedents))
            if ranking
            else found
            for found, ranking in self._rankings[threshold]
        ]

    def _rank(
        self, document: Document, encoded: EncodedText, threshold: float | None
    ) -> tuple[Document, Ranking | None]:
        if threshold is not None:
            document = self._resolver.detect(document, encoded, self._scheme, threshold, [])
        return document, self._resolver.rank(document, encoded, self._scheme) if len(document.mentions) else None

    def _score(self, responses: Iterable[Document], singletons: bool = True) -> float:
        pairs = zip(self._documents, responses, strict=True)
        counts = np.sum([cluster_counts(key.clusters(), found.clusters(), singletons) for key, found in pairs], axis=0)
        return float(scores(counts)[:, 2].mean())
