"""The neural resolver, which finds its own mentions."""

import dataclasses
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from zoo.data.coreference.document import Document, groups
from zoo.errors import ZooError
from zoo.families.coref.config import Calibration
from zoo.families.coref.decoding import choose_links, choose_spans
from zoo.families.coref.encoder import WordEncoder
from zoo.families.coref.english import IT, KIND, THEY
from zoo.families.coref.feature_ranker import row_groups
from zoo.families.coref.layout import lay_out, passages, retokenize
from zoo.families.coref.model import Resolver, entities_of, with_spans
from zoo.families.coref.network import ENDINGS, Network, Passages, span_surprise
from zoo.families.coref.pairs import candidates, mention_features
from zoo.families.coref.spelling import ENDING, SHAPE, plain, spell
from zoo.families.coref.tagger import Tagger
from zoo.texts import chunks

WORDS = "words.json"
PASSAGES_AT_ONCE = 8


class Reader:
    """Turns tokenised text into what the network reads."""

    def __init__(self, words: Sequence[str], encoder: WordEncoder | None) -> None:
        self.words, self.encoder = words, encoder
        self._ids = {word: index for index, word in enumerate(words, start=1)}

    def clues(self, document: Document) -> Tensor:
        """[words, 4]"""
        words = document.words()
        ids, spelled = [self._ids.get(plain(word), 0) for word in words], spell(words)
        columns = ids, spelled[:, ENDING] % ENDINGS, spelled[:, SHAPE], lay_out(document).stretch % 2
        return torch.from_numpy(np.stack(columns, axis=1))

    def batches(self, document: Document) -> Iterator[Passages]:
        clues, words = self.clues(document), document.words()
        for some in chunks(passages(document), PASSAGES_AT_ONCE):
            padded, lengths = pad(clues, some), torch.tensor(list(map(len, some)))
            texts = [words[each.start : each.stop] for each in some]
            yield Passages(padded, self.encoder.encode(texts) if self.encoder else padded[..., :0].float(), lengths)


def pad(rows: Tensor, parts: Sequence[range]) -> Tensor:
    return pad_sequence([rows[part.start : part.stop] for part in parts], batch_first=True)


class Reading(NamedTuple):
    """What `Network.read` gives, for a whole text."""

    states: Tensor
    logits: Tensor


class NeuralResolver(Resolver):
    def __init__(
        self, tagger: Tagger, network: Network, reader: Reader, schemes: list[Calibration], chosen: int | None = None
    ) -> None:
        super().__init__(tagger)
        self.network, self.reader, self.calibrations, self._chosen = network, reader, schemes, chosen

    @property
    def schemes(self) -> list[str]:
        return [each.scheme for each in self.calibrations]

    def using(self, rule: str | None = None, scheme: str | None = None) -> "NeuralResolver":
        super().using(rule=rule)
        if scheme is not None and scheme not in self.schemes:
            raise ZooError(f"This resolver has no scheme {scheme!r}. Its schemes: {', '.join(self.schemes)}.")
        chosen = self._chosen if scheme is None else self.schemes.index(scheme)
        return NeuralResolver(self.tagger, self.network, self.reader, self.calibrations, chosen)

    def link(self, document: Document) -> np.ndarray:
        document = retokenize(document)
        reading = self._read(document)
        scheme = self._fitting(document, reading) if self._chosen is None else self._chosen
        return choose_links(*self.rank(document, reading, scheme), self.calibrations[scheme].novelty)

    def find(self, document: Document) -> Document:
        """With no scheme chosen: the first one's entities, and those of the others that an "it" or "they" needs."""
        reading = self._read(document)
        found = self._find(document, reading, self._chosen or 0)
        for scheme in range(1, len(self.calibrations) if self._chosen is None else 0):
            found = _completed(found, self._find(found, reading, scheme))
        return found

    def fitting_scheme(self, document: Document) -> str:
        """The scheme under which the document's own mentions are likeliest."""
        document = retokenize(document)
        return self.schemes[self._fitting(document, self._read(document))]

    @torch.no_grad()
    def rank(self, document: Document, reading: Reading, scheme: int) -> tuple[Tensor, Tensor, Tensor]:
        """What `choose_links` takes: each mention's scores, its candidates and its kind of pronoun."""
        network, device, traits = self.network, reading.states.device, self.traits(document)
        earlier, traits = candidates(traits, network.shape.nearest).to(device), traits.to(device)
        features, parts = mention_features(traits), row_groups(earlier)
        mentions = torch.cat(
            [network.describe(reading.states, traits.at(rows), features[rows], scheme) for rows in parts]
        )
        as_earlier = network.as_earlier(mentions)
        scores = torch.cat([network.scores(mentions, as_earlier, traits, rows, earlier[rows]) for rows in parts])
        return scores, earlier, traits.kind

    @torch.no_grad()
    def _read(self, document: Document) -> Reading:
        device = self.network.sizes.device
        batches = (Passages(*(part.to(device) for part in batch)) for batch in self.reader.batches(document))
        return Reading(*map(torch.cat, zip(*map(self.network.read, batches), strict=True)))

    def _fitting(self, document: Document, reading: Reading) -> int:
        traits = self.traits(document).to(reading.logits.device)
        return int(torch.stack([span_surprise(logits, traits) for logits in reading.logits.unbind(1)]).argmin())

    def _find(self, document: Document, reading: Reading, scheme: int) -> Document:
        """The new mentions take the place of the document's, and cross none of them."""
        calibration, beside = self.calibrations[scheme], document.token_spans().tolist()
        document = with_spans(document, choose_spans(reading.logits[:, scheme], calibration.threshold, beside))
        if not len(document.mentions):
            return document
        antecedents = choose_links(*self.rank(document, reading, scheme), calibration.novelty)
        return dataclasses.replace(document, entities=entities_of(antecedents))


def _completed(found: Document, other: Document) -> Document:
    """Add each entity of `other` that explains an "it" or a "they", where `found` has nothing to say about it."""
    entities = {(start, end): entity for entity, cluster in enumerate(found.clusters()) for start, end, _ in cluster}
    sizes = list(map(len, groups(found.entities)))
    for entity, cluster in enumerate(other.clusters(), start=len(sizes)):
        kinds = {KIND.get(plain(mention.text), 0) for mention in cluster}
        linked = {entities[start, end] for start, end, _ in cluster if (start, end) in entities}
        if 0 in kinds and kinds & {IT, THEY} and all(sizes[each] == 1 for each in linked if each < len(sizes)):
            entities |= {(start, end): entity for start, end, _ in cluster}
    spans = sorted(entities)
    mentions = np.array(spans, np.int64).reshape(-1, 2)
    return dataclasses.replace(found, mentions=mentions, entities=np.array([entities[span] for span in spans], int))
