"""The neural resolver with rules for English: speakers, names and genders, and decoding over whole entities."""

import dataclasses
from collections.abc import Sequence

import numpy as np

from zoo.data.coreference.document import Document, Span
from zoo.families.coref.config import Calibration, CorefConfig
from zoo.families.coref.decoding import Links, cluster
from zoo.families.coref.features import MentionAttributes
from zoo.families.coref.featurizer import Featurizer
from zoo.families.coref.language import is_english
from zoo.families.coref.model import with_spans
from zoo.families.coref.network import NeuralRanker
from zoo.families.coref.neural import EncodedText, NeuralResolver, Ranking, choose_spans, likeliest_choices
from zoo.families.coref.rewriting import Resolution
from zoo.families.coref.spans import coordinations, whole_spans, without_emoji
from zoo.families.coref.text import HE, THEY, Tagger
from zoo.families.coref.traits import Analysis, analyse, cue_tensor


class EntityResolver(NeuralResolver):
    """No entity that it finds has pronouns of two genders, two plainly different names, or both sides of a turn."""

    english_only = True

    def reads(self, text: str) -> bool:
        return not self.english_only or is_english(text)

    def resolution(self, document: Document) -> Resolution:
        if not len((plain := without_emoji(document)).tokens):
            return Resolution(dataclasses.replace(plain, text=document.text), {}, np.zeros(0))
        found = super().resolution(plain)
        return found._replace(document=dataclasses.replace(found.document, text=document.text))

    def describe(self, document: Document) -> tuple[MentionAttributes, Analysis | None]:
        analysis = analyse(document)
        return self.attributes(document)._replace(cues=cue_tensor(document, analysis)), analysis

    def detect(
        self, document: Document, encoded: EncodedText, scheme: int, threshold: float, beside: Sequence[Span]
    ) -> Document:
        whole = whole_spans(document)
        inner = {token for first, last in whole for token in range(first, last + 1)}
        found = choose_spans(encoded.logits[:, scheme], threshold, [*beside, *whole]).tolist()
        spans = whole + [(first, last) for first, last in found if not inner.issuperset(range(first, last + 1))]
        return with_spans(
            document, np.array(spans + list(coordinations(document.words(), spans)), np.int64).reshape(-1, 2)
        )

    def decode(self, ranking: Ranking, calibration: Calibration) -> Links:
        assert ranking.analysis
        kinds = ranking.attributes.kind[:, None]
        novelty = calibration.novelty + calibration.pronoun_novelty * ((kinds >= HE) & (kinds <= THEY))
        return cluster(ranking.analysis, likeliest_choices(ranking.scores, ranking.earlier, novelty))

    def prune(self, document: Document, encoded: EncodedText, scheme: int, calibration: Calibration) -> Document:
        """A mention that nothing refers to needs a higher score."""
        if not len(document.mentions):
            return document
        spans, logits = document.token_spans(), encoded.logits[:, scheme].cpu().numpy()
        sizes, whole = spans[:, 1] - spans[:, 0], set(whole_spans(document))
        scores = np.where(sizes < logits.shape[1], logits[spans[:, 0], sizes.clip(max=logits.shape[1] - 1)], -np.inf)
        kept = (scores > calibration.threshold + calibration.singleton_margin) | [
            tuple(span) in whole for span in spans.tolist()
        ]
        kept |= np.bincount(document.entities)[document.entities] > 1
        return dataclasses.replace(document, mentions=document.mentions[kept], entities=document.entities[kept])


def neural_resolver(
    config: CorefConfig, tagger: Tagger, network: NeuralRanker, featurizer: Featurizer, calibrations: list[Calibration]
) -> NeuralResolver:
    """The kind of resolver that the recipe asks for."""
    if config.model.clustering == "links":
        return NeuralResolver(tagger, network, featurizer, calibrations)
    resolver = EntityResolver(tagger, network, featurizer, calibrations)
    resolver.english_only = config.languages == ["en"]
    return resolver
