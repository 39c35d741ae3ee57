"""The neural resolver with rules for English: speakers, names and genders, and decoding over whole entities."""

import dataclasses
from collections.abc import Mapping, Sequence

import numpy as np

from zoo.data.coreference.document import Document, Mention, Span, offsets
from zoo.families.coref.config import Calibration, CorefConfig
from zoo.families.coref.decoding import Clustering, Links, cluster
from zoo.families.coref.features import MentionAttributes
from zoo.families.coref.featurizer import Featurizer
from zoo.families.coref.language import is_english
from zoo.families.coref.model import with_spans
from zoo.families.coref.network import NeuralRanker
from zoo.families.coref.neural import EncodedText, NeuralResolver, Ranking, choose_spans, likeliest_choices
from zoo.families.coref.rewriting import Resolution
from zoo.families.coref.spans import one_for_each_head, whole_spans, with_coordinations, without_emoji
from zoo.families.coref.text import HE, IT, KIND, THEY, Tagger, normalize_word, word_set
from zoo.families.coref.traits import Analysis, analyse, cue_tensor

# With no scheme chosen, a later scheme adds an entity only for a pronoun with at least this confidence.
PLAUSIBLE = 0.35
PERSONAL_PRONOUNS = word_set("he him his himself she her herself i me my myself we our you your")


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
        whole, words = whole_spans(document), list(map(normalize_word, document.words()))
        inner = {token for first, last in whole for token in range(first, last + 1)}
        logits = encoded.logits[:, scheme].clone()
        # These refer to someone however the detector scores them.
        pronouns = [token for token, word in enumerate(words) if word in PERSONAL_PRONOUNS]
        logits[pronouns, 0] = logits[pronouns, 0].clamp_min(threshold + 1)
        found = choose_spans(logits, threshold, [*beside, *whole]).tolist()
        spans = whole + [(first, last) for first, last in found if not inner.issuperset(range(first, last + 1))]
        return with_spans(document, offsets(with_coordinations(document.words(), one_for_each_head(words, spans))))

    def decode(self, ranking: Ranking, calibration: Calibration) -> Links:
        assert ranking.analysis
        kinds = ranking.attributes.kind[:, None]
        novelty = calibration.novelty + calibration.pronoun_novelty * ((kinds >= HE) & (kinds <= THEY))
        return cluster(ranking.analysis, likeliest_choices(ranking.scores, ranking.earlier, novelty))

    def prune(self, document: Document, encoded: EncodedText, scheme: int, calibration: Calibration) -> Document:
        """A mention that nothing refers to needs a higher score, and one that only a rule found needs a pronoun."""
        if not len(document.mentions):
            return document
        spans, logits = document.token_spans(), encoded.logits[:, scheme].cpu().numpy()
        sizes, whole = spans[:, 1] - spans[:, 0], set(whole_spans(document))
        scores = np.where(sizes < logits.shape[1], logits[spans[:, 0], sizes.clip(max=logits.shape[1] - 1)], -np.inf)
        scores[[tuple(span) in whole for span in spans.tolist()]] = np.inf
        kinds = np.array(
            [KIND.get(normalize_word(document.text[slice(*span)]), 0) for span in document.mentions.tolist()]
        )
        is_linked = np.bincount(document.entities)[document.entities] > 1
        has_pronoun = np.bincount(document.entities, kinds > 0)[document.entities] > 0
        kept = scores > calibration.threshold + np.where(is_linked, 0, calibration.singleton_margin)
        kept |= is_linked & has_pronoun
        return dataclasses.replace(document, mentions=document.mentions[kept], entities=document.entities[kept])

    def merge_schemes(
        self, found: Document, other: Document, confidence: Mapping[Span, float]
    ) -> tuple[Document, list[Span]]:
        """Give each "it" or "they" that `found` links to no noun the antecedent that it has in `other`."""
        named = {
            mention[:2]
            for entity in found.clusters()
            if len(entity) > 1 and 0 in map(_kind, entity)
            for mention in entity
        }
        added: list[Span] = []
        chains = [[mention[:2] for mention in entity] for entity in found.clusters()]
        for entity in other.clusters():
            loose = [mention[:2] for mention in entity if _kind(mention) in (IT, THEY) and mention[:2] not in named]
            nouns = [mention[:2] for mention in entity if not _kind(mention)]
            if nouns and any(confidence[span] >= PLAUSIBLE for span in loose):
                known = [span for span in nouns if span in named]
                chains.append((known[:1] or nouns) + loose)
                added += loose if known else nouns + loose
        numbers = {span: index for index, span in enumerate(sorted({span for chain in chains for span in chain}))}
        merged = dataclasses.replace(found, mentions=offsets(numbers))
        clustering = Clustering(analyse(merged))
        for chain in chains:
            for span in chain[1:]:
                clustering.join(numbers[chain[0]], numbers[span])
        return dataclasses.replace(
            merged, entities=np.array([each.members[0] for each in clustering.entities], int)
        ), added


def _kind(mention: Mention) -> int:
    return KIND.get(normalize_word(mention.text), 0)


def neural_resolver(
    config: CorefConfig, tagger: Tagger, network: NeuralRanker, featurizer: Featurizer, calibrations: list[Calibration]
) -> NeuralResolver:
    """The kind of resolver that the recipe asks for."""
    if config.model.clustering == "links":
        return NeuralResolver(tagger, network, featurizer, calibrations)
    resolver = EntityResolver(tagger, network, featurizer, calibrations)
    resolver.english_only = config.languages == ["en"]
    return resolver
