"""The neural resolver: span scoring to detect mentions, then mention ranking to link them (Lee et al. 2017).

Decoding is greedy. The best spans that do not cross are kept, and each joins the entity whose mentions have the most
antecedent probability in total. `EntityResolver` replaces those two steps.
"""

import copy
import dataclasses
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from zoo.data.coreference.document import Document, Span, offsets
from zoo.errors import ZooError
from zoo.families.coref.config import Calibration
from zoo.families.coref.decoding import Choices, Links, confidences
from zoo.families.coref.features import MentionAttributes, candidates, mention_features
from zoo.families.coref.featurizer import Featurizer
from zoo.families.coref.model import Resolver, entities_of, with_spans
from zoo.families.coref.network import NeuralRanker, PassageBatch, mention_detection_loss, row_groups
from zoo.families.coref.rewriting import Resolution
from zoo.families.coref.text import (
    HE,
    IT,
    KIND,
    THEY,
    Tagger,
    normalize_word,
    retokenize,
)
from zoo.families.coref.traits import Analysis
from zoo.garbage import collector_paused

# Decoding reads only a mention's likeliest antecedents. The rest have next to no probability.
TOP_ANTECEDENTS = 12
# Multiplies an entity's probability for a pronoun such as "she", when it has mostly been "he" or "it".
GENDER_CLASH_WEIGHT = 0.05


class EncodedText(NamedTuple):
    """The word states and span logits of `NeuralRanker.read`, for a whole text."""

    states: Tensor
    logits: Tensor


class Ranking(NamedTuple):
    """Each mention's antecedent logits and candidates, with what `NeuralResolver.describe` says of it."""

    scores: Tensor
    earlier: Tensor
    attributes: MentionAttributes
    analysis: Analysis | None


class NeuralResolver(Resolver):
    """Detects mentions under one or more annotation schemes, and links them."""

    rewrites = True

    def __init__(
        self, tagger: Tagger, network: NeuralRanker, featurizer: Featurizer, calibrations: list[Calibration]
    ) -> None:
        super().__init__(tagger)
        self.network, self.featurizer, self.calibrations = network, featurizer, calibrations
        self._chosen: int | None = None

    def __repr__(self) -> str:
        return self._repr(scheme=None if self._chosen is None else self.schemes[self._chosen], schemes=self.schemes)

    @property
    def schemes(self) -> list[str]:
        return [each.scheme for each in self.calibrations]

    def using(self, rule: str | None = None, scheme: str | None = None) -> "NeuralResolver":
        super().using(rule=rule)
        if scheme is None:
            return self
        if scheme not in self.schemes:
            raise ZooError(f"This resolver has no scheme {scheme!r}. Its schemes: {', '.join(self.schemes)}.")
        changed = copy.copy(self)
        changed._chosen = self.schemes.index(scheme)
        return changed

    def link(self, document: Document) -> np.ndarray:
        document = retokenize(document)
        encoded = self._read(document)
        scheme = self._likeliest_scheme(document, encoded) if self._chosen is None else self._chosen
        return self.decode(self.rank(document, encoded, scheme), self.calibrations[scheme].for_given()).antecedents

    def find(self, document: Document) -> Document:
        return self.resolution(document).document

    @collector_paused()
    def resolution(self, document: Document) -> Resolution:
        """With no scheme chosen, the first scheme leads, and the others add antecedents for "it" and "they"."""
        encoded = self._read(document)
        found, confidence = self._find(document, encoded, self._chosen or 0)
        if self._chosen is None and any(KIND.get(normalize_word(word)) in (IT, THEY) for word in document.words()):
            for scheme in range(1, len(self.calibrations)):
                other, other_confidence = self._find(found, encoded, scheme)
                confidence |= disputed(found, confidence, other, other_confidence)
                found, added = self.merge_schemes(found, other, other_confidence)
                confidence |= {span: other_confidence[span] for span in added}
        opens_phrase = encoded.logits[:, :, 1:].sigmoid().sum(dim=2).amax(dim=1)
        is_common = self.featurizer.encoder.is_mostly_lower_case if self.featurizer.encoder else None
        return Resolution(found, confidence, opens_phrase.cpu().numpy(), is_common)

    def describe(self, document: Document) -> tuple[MentionAttributes, Analysis | None]:
        """What the network and the decoder know of a document's mentions."""
        return self.attributes(document), None

    def detect(
        self, document: Document, encoded: EncodedText, scheme: int, threshold: float, beside: Sequence[Span]
    ) -> Document:
        """The document with one scheme's mentions, which cross none of the token spans in `beside`."""
        return with_spans(document, choose_spans(encoded.logits[:, scheme], threshold, beside))

    def decode(self, ranking: Ranking, calibration: Calibration) -> Links:
        scores, earlier, attributes, _ = ranking
        antecedents = choose_links(scores, earlier, attributes.kind, calibration.novelty)
        return Links(antecedents, likeliest_choices(scores, earlier, calibration.novelty))

    def prune(self, document: Document, encoded: EncodedText, scheme: int, calibration: Calibration) -> Document:
        """A linked document without the mentions that turned out to be none."""
        return document

    def merge_schemes(
        self, found: Document, other: Document, confidence: Mapping[Span, float]
    ) -> tuple[Document, list[Span]]:
        """Add each entity of `other` that links an "it" or a "they" to a noun, unless `found` links one of its
        mentions. The mentions that were added come second."""
        entities = {mention[:2]: entity for entity, cluster in enumerate(found.clusters()) for mention in cluster}
        linked = {mention for cluster in found.clusters() if len(cluster) > 1 for mention in cluster}
        added: dict[Span, int] = {}
        for entity, cluster in enumerate(other.clusters(), start=len(found.mentions)):
            kinds = {KIND.get(normalize_word(mention.text), 0) for mention in cluster}
            if 0 in kinds and kinds & {IT, THEY} and linked.isdisjoint(cluster):
                added |= {mention[:2]: entity for mention in cluster}
        entities |= added
        spans = sorted(entities)
        numbers = np.array([entities[span] for span in spans], int)
        return dataclasses.replace(found, mentions=offsets(spans), entities=numbers), list(added)

    def fitting_scheme(self, document: Document) -> str:
        """The scheme under which the document's own mentions are likeliest."""
        document = retokenize(document)
        return self.schemes[self._likeliest_scheme(document, self._read(document))]

    @torch.no_grad()
    def rank(self, document: Document, encoded: EncodedText, scheme: int) -> Ranking:
        network, device, (attributes, analysis) = self.network, encoded.states.device, self.describe(document)
        earlier, attributes = candidates(attributes, network.config.nearest).to(device), attributes.to(device)
        features, row_chunks = mention_features(attributes), row_groups(earlier)
        # Results are written in place. Small ones kept between the large temporaries would fragment the heap.
        mentions = encoded.states.new_empty(len(earlier), network.config.width)
        scores = torch.empty(len(earlier), 1 + earlier.shape[1], device=device)
        for rows in row_chunks:
            embedded = network.embed_mentions(encoded.states, attributes.at(rows), features[rows], scheme)
            mentions[rows] = embedded.to(mentions.dtype)
        mentions = network.mention_context(mentions)
        antecedents = network.antecedent_proj(mentions)
        for rows in row_chunks:
            scores[rows] = network.scores(mentions, antecedents, attributes, rows, earlier[rows])
        return Ranking(scores, earlier, attributes, analysis)

    @torch.no_grad()
    def _read(self, document: Document) -> EncodedText:
        network, count = self.network, len(document.tokens)
        device = next(network.parameters()).device
        # These are the largest tensors of a long text. Concatenating the batches would hold them twice.
        states = torch.empty(count, network.state_width, device=device)
        logits = torch.empty(count, network.schemes, network.config.max_mention_words, device=device)
        end = 0
        for batch in self.featurizer.batches(document):
            start, end = end, end + int(batch.lengths.sum())
            states[start:end], logits[start:end] = network.read(PassageBatch(*(part.to(device) for part in batch)))
        return EncodedText(states, logits)

    def _likeliest_scheme(self, document: Document, encoded: EncodedText) -> int:
        attributes = self.attributes(document).to(encoded.logits.device)
        return int(
            torch.stack([mention_detection_loss(logits, attributes) for logits in encoded.logits.unbind(1)]).argmin()
        )

    def _find(self, document: Document, encoded: EncodedText, scheme: int) -> tuple[Document, dict[Span, float]]:
        """One scheme's entities, and each link's confidence. They replace the document's mentions, and cross none."""
        calibration, beside = self.calibrations[scheme], document.token_spans().tolist()
        document = self.detect(document, encoded, scheme, calibration.threshold, beside)
        if not len(document.mentions):
            return document, {}
        ranking = self.rank(document, encoded, scheme)
        links, words = self.decode(ranking, calibration), document.words()
        document = dataclasses.replace(document, entities=entities_of(links.antecedents))
        is_name = [words[token][0].isupper() for token in ranking.attributes.head_token.tolist()]
        sure = confidences(links, document.entities, (ranking.attributes.kind == 0).tolist(), is_name)
        confidence = {(start, end): each for (start, end), each in zip(document.mentions.tolist(), sure, strict=True)}
        return self.prune(document, encoded, scheme, calibration), confidence


def disputed(
    found: Document, confidence: Mapping[Span, float], other: Document, other_confidence: Mapping[Span, float]
) -> dict[Span, float]:
    """A lower confidence for each "it" or "they" whose nouns in `other` are none of those that it has in `found`.

    A scheme that marks no things takes "it" for the nearest place or company, and is sure of that.
    """
    own, rival = _noun_starts(found), _noun_starts(other)
    return {
        span: min(confidence[span], 1 - other_confidence[span])
        for span in own.keys() & rival.keys()
        if own[span].isdisjoint(rival[span])
    }


def _noun_starts(document: Document) -> dict[Span, set[int]]:
    """For each "it" and "they" whose entity has nouns, where those start."""
    found: dict[Span, set[int]] = {}
    for cluster in document.clusters():
        kinds = {mention[:2]: KIND.get(normalize_word(mention.text), 0) for mention in cluster}
        if starts := {start for (start, _), kind in kinds.items() if not kind}:
            found |= {span: starts for span, kind in kinds.items() if kind in (IT, THEY)}
    return found


def choose_spans(logits: Tensor, threshold: float, beside: Iterable[Sequence[int]] = ()) -> np.ndarray:
    """First and last tokens of the spans over `threshold`. They may nest; of two that cross, the better stays.

    None of them crosses a span in `beside`.
    """
    over = logits > threshold
    found = over.nonzero()[logits[over].argsort(descending=True, stable=True)].tolist()
    kept, furthest, earliest = [], [-1] * len(logits), [len(logits)] * len(logits)
    for first, last in beside:
        furthest[first], earliest[last] = max(furthest[first], last), min(earliest[last], first)
    for first, size in found:
        last = first + size
        if (
            max(furthest[first + 1 : last + 1], default=-1) <= last
            and min(earliest[first:last], default=first) >= first
        ):
            kept.append((first, last))
            furthest[first], earliest[last] = max(furthest[first], last), min(earliest[last], first)
    return np.array(kept, np.int64).reshape(-1, 2)


def likeliest_choices(scores: Tensor, earlier: Tensor, novelty: float | Tensor) -> list[Choices]:
    probabilities = torch.cat([scores[:, :1] + novelty, scores[:, 1:]], dim=1).softmax(dim=1)
    best, columns = (
        part[:, :TOP_ANTECEDENTS] for part in probabilities[:, 1:].sort(dim=1, descending=True, stable=True)
    )
    rows = zip(probabilities[:, 0].tolist(), earlier.gather(1, columns).tolist(), best.tolist(), strict=True)
    return [Choices(new, [pair for pair in zip(*row, strict=True) if pair[0] >= 0]) for new, *row in rows]


def choose_links(scores: Tensor, earlier: Tensor, kinds: Tensor, novelty: float) -> np.ndarray:
    """Each mention joins the entity that has the most probability over all its mentions, or starts a new one."""
    rows = zip(likeliest_choices(scores, earlier, novelty), kinds.tolist(), strict=True)
    antecedents: list[int] = []
    entities: list[int] = []
    genders: dict[int, Counter[int]] = defaultdict(Counter)
    for index, ((new, others), kind) in enumerate(rows):
        totals, links = {index: new}, {index: index}
        for other, weight in others:
            entity = entities[other]
            seen = genders.get(entity)
            clashes = HE <= kind <= IT and seen and seen[kind] < max(seen.values())
            totals[entity] = totals.get(entity, 0.0) + weight * (GENDER_CLASH_WEIGHT if clashes else 1.0)
            links.setdefault(entity, other)
        entities.append(max(totals, key=totals.__getitem__))
        antecedents.append(links[entities[-1]])
        if HE <= kind <= IT:
            genders[entities[-1]][kind] += 1
    return np.array(antecedents, np.int64)
