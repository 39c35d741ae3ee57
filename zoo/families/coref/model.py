"""The interface of every resolver, and the two resolvers that need no encoder.

`RuleResolver` links each mention to the nearest earlier one that matches a string rule. `FeatureResolver` does mention
ranking (Denis and Baldridge 2008) with best-first decoding. Both take pronouns and noun chunks as their mentions.
"""

import copy
import dataclasses
import itertools
import operator
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator
from typing import Any, get_args, overload

import numpy as np
import torch

from zoo.data.coreference.document import Document, Mention, offsets
from zoo.errors import ZooError
from zoo.families.coref import rewriting
from zoo.families.coref.config import Rule
from zoo.families.coref.features import (
    MentionAttributes,
    candidates,
    mention_attributes,
    nearest_match,
)
from zoo.families.coref.language import NOT_ENGLISH
from zoo.families.coref.network import FeatureRanker, row_groups
from zoo.families.coref.text import DETERMINERS, KIND, WE, Tagger, has_more_tokens, normalize_word, tokenize, with_words
from zoo.progress import report
from zoo.texts import text_chunks

Clusters = list[list[Mention]]
RULES: tuple[str, ...] = get_args(Rule)


class Resolver(ABC):
    """Groups the mentions in a text by the entity that they refer to."""

    reference: str | None = None
    rewrites = False
    """Whether it has `rewrite`, which needs to know how sure each link is."""
    # Memory grows with the text. This many tokens keep a ranker under 1.5 GB, and hold 100,000 words of prose.
    max_tokens = 150_000

    def __init__(self, tagger: Tagger) -> None:
        self.tagger = tagger

    @overload
    def resolve(self, texts: str, mentions: Iterable[Any] | None = None) -> Clusters: ...  # type: ignore[overload-overlap]
    @overload
    def resolve(self, texts: Iterable[str], mentions: Iterable[Any] | None = None) -> list[Clusters]: ...
    def resolve(self, texts: str | Iterable[str], mentions: Iterable[Any] | None = None) -> Clusters | list[Clusters]:
        """Each entity's mentions, in the order of the text. `mentions` are (start, end) pairs; a list for each text."""
        checked = self._checked(texts)
        if isinstance(texts, str) or mentions is None:
            found = [self._resolve(text, mentions) if is_read else [] for text, is_read in checked]
            return found[0] if isinstance(texts, str) else found
        listed, given = list(checked), list(mentions) if isinstance(mentions, Iterable) else []
        if len(listed) != len(given):
            raise ZooError(f"Give a list of mentions for each text: there are {len(listed)} texts and {len(given)}.")
        return [self._resolve(text, own) if is_read else [] for (text, is_read), own in zip(listed, given, strict=True)]

    @overload
    def rewrite(self, texts: str) -> str: ...  # type: ignore[overload-overlap]
    @overload
    def rewrite(self, texts: Iterable[str]) -> list[str]: ...
    def rewrite(self, texts: str | Iterable[str]) -> str | list[str]:
        """The text with each third-person pronoun replaced by its entity's name, where the link is sure."""
        self._require_rewriting()
        found = [self._rewrite(text)[1] if is_read else text for text, is_read in self._checked(texts)]
        return found[0] if isinstance(texts, str) else found

    def resolve_and_rewrite(self, text: str) -> tuple[Clusters, str]:
        """The results of `resolve` and `rewrite` for one text, for the work of one."""
        self._require_rewriting()
        ((text, is_read),) = self._checked([text])
        return self._rewrite(text) if is_read else ([], text)

    def reads(self, text: str) -> bool:
        """Whether the text is in the resolver's language. Any other gets no clusters, and is not rewritten."""
        return True

    def check_length(self, text: str) -> None:
        """Refuse a text that has more than `max_tokens` tokens."""
        if has_more_tokens(text, self.max_tokens):
            raise ZooError(
                f"The text has more than {self.max_tokens:,} tokens (words and punctuation marks), which is this "
                "resolver's limit. Split it, for example into chapters."
            )

    @abstractmethod
    def link(self, document: Document) -> np.ndarray:
        """The index of each mention's antecedent, or its own index if it starts an entity."""

    def find(self, document: Document) -> Document:
        """Detect a tokenised text's mentions and link them. By default, a mention is a pronoun or a noun chunk."""
        spans = offsets(
            _pronouns_and_noun_chunks(
                list(map(normalize_word, document.words())), self.tagger.content(document).tolist()
            )
        )
        document = with_spans(document, spans)
        return dataclasses.replace(document, entities=entities_of(self.link(document)))

    def resolution(self, document: Document) -> rewriting.Resolution:
        """Like `find`, with how sure each link is. Only a resolver that `rewrites` has it."""
        raise NotImplementedError

    def using(self, rule: str | None = None, scheme: str | None = None) -> "Resolver":
        """The same resolver with another option."""
        if rule is not None:
            raise ZooError("This resolver is a trained one, so it has no 'rule'. The model coref-rules has.")
        if scheme is not None:
            raise ZooError("This resolver does not learn what a mention is, so it has no 'scheme'.")
        return self

    def attributes(self, document: Document) -> MentionAttributes:
        return mention_attributes(document, self.tagger.content(document))

    def _checked(self, texts: str | Iterable[str]) -> Iterator[tuple[str, bool]]:
        """Each text, and whether the resolver reads it."""
        unread = 0
        for chunk in text_chunks(texts):
            for text in chunk:
                self.check_length(text)
            are_read = list(map(self.reads, chunk))
            unread += are_read.count(False)
            yield from zip(chunk, are_read, strict=True)
        if unread:
            report(f"{NOT_ENGLISH}: {unread:,}")

    def _require_rewriting(self) -> None:
        if not self.rewrites:
            raise ZooError("This resolver cannot tell how sure a link is, so it does not rewrite. Use coref-en.")

    def _rewrite(self, text: str) -> tuple[Clusters, str]:
        if not len((document := tokenize(text)).tokens):
            return [], text
        resolution = self.resolution(document)
        return resolution.document.clusters(), rewriting.rewrite(resolution)

    def _repr(self, **facts: object) -> str:
        shown = [f"{name}={value!r}" for name, value in facts.items()]
        if self.reference:
            shown.insert(0, repr(self.reference))
        return f"{type(self).__name__}({', '.join(shown)})"

    def _resolve(self, text: str, mentions: Iterable[Any] | None) -> Clusters:
        document = tokenize(text)
        if mentions is None:
            return self.find(document).clusters() if len(document.tokens) else []
        document = with_mentions(document, mentions)
        if not len(document.mentions):
            return []
        return dataclasses.replace(document, entities=entities_of(self.link(document))).clusters()


def entities_of(antecedents: np.ndarray) -> np.ndarray:
    """The first mention of each mention's chain."""
    while (antecedents != (further := antecedents[antecedents])).any():
        antecedents = further
    return antecedents


def with_spans(document: Document, spans: np.ndarray) -> Document:
    """`spans` are each mention's first and last token, in any order."""
    first, last = np.unique(spans, axis=0).T
    mentions = np.stack([document.tokens[first, 0], document.tokens[last, 1]], axis=1)
    return dataclasses.replace(document, mentions=mentions, entities=np.arange(len(mentions)))


def with_mentions(document: Document, mentions: Iterable[Any]) -> Document:
    try:
        spans = sorted({(operator.index(mention[0]), operator.index(mention[1])) for mention in mentions})
    except (TypeError, LookupError) as error:
        raise ZooError("Give each mention as (start, end): whole numbers that slice the text.") from error
    for start, end in spans:
        if not 0 <= start < end <= len(document.text):
            raise ZooError(f"The mention ({start}, {end}) is not a span of this {len(document.text)}-character text.")
    return with_words(dataclasses.replace(document, mentions=offsets(spans)))


def _pronouns_and_noun_chunks(words: list[str], content: list[bool]) -> Iterator[tuple[int, int]]:
    is_pronoun = [0 < KIND.get(word, 0) <= WE for word in words]
    yield from ((index, index) for index, found in enumerate(is_pronoun) if found)
    runs = itertools.groupby(range(len(words)), lambda index: content[index] and words[index] not in KIND)
    for run in (list(run) for is_content, run in runs if is_content):
        has_determiner = run[0] > 0 and words[run[0] - 1] in DETERMINERS
        yield run[0] - 1 if has_determiner else run[0], run[-1]


class RuleResolver(Resolver):
    """Links each mention to the nearest earlier one that matches it under `rule`."""

    max_tokens = 1_000_000

    def __init__(self, tagger: Tagger, rule: str) -> None:
        super().__init__(tagger)
        self.rule = rule

    def __repr__(self) -> str:
        return self._repr(rule=self.rule)

    def using(self, rule: str | None = None, scheme: str | None = None) -> "RuleResolver":
        super().using(scheme=scheme)
        if rule is None:
            return self
        if rule not in RULES:
            raise ZooError(f"There is no rule {rule!r}. The rules: {', '.join(RULES)}.")
        changed = copy.copy(self)
        changed.rule = rule
        return changed

    def link(self, document: Document) -> np.ndarray:
        attributes = self.attributes(document)
        unlike_any = -1 - attributes.position
        keys, may_overlap = {
            "exact": (attributes.string, True),
            "exact-no-pronouns": (torch.where(attributes.is_rule_pronoun > 0, unlike_any, attributes.string), True),
            "last-token": (attributes.last_word, True),
            "last-token-no-overlap": (attributes.last_word, False),
            "content": (attributes.content, False),
            "all-apart": (unlike_any, True),
            "all-together": (torch.zeros_like(unlike_any), True),
        }[self.rule]
        return nearest_match(keys, attributes, may_overlap)


class FeatureResolver(Resolver):
    """Links each mention to the candidate antecedent that a `FeatureRanker` scores highest."""

    def __init__(self, tagger: Tagger, network: FeatureRanker) -> None:
        super().__init__(tagger)
        self.network = network

    def __repr__(self) -> str:
        return self._repr(nearest=self.network.config.nearest)

    @torch.no_grad()
    def link(self, document: Document) -> np.ndarray:
        device, attributes = next(self.network.parameters()).device, self.attributes(document)
        earlier, attributes = candidates(attributes, self.network.config.nearest).to(device), attributes.to(device)
        best = torch.empty_like(attributes.position)
        for rows in row_groups(earlier):
            # Many pairs have the same features. Rounding makes their tie exact, and the nearest then wins.
            best[rows] = self.network.scores(attributes, rows, earlier[rows]).round(decimals=4).argmax(dim=1)
        choices = torch.cat([attributes.position[:, None], earlier], dim=1)
        return choices[attributes.position, best].cpu().numpy()
