"""Rule matchers: each links a mention to its nearest earlier match."""

from typing import get_args

import numpy as np
import torch

from zoo.data.coreference import Document
from zoo.errors import ZooError
from zoo.families.coref.config import Rule
from zoo.families.coref.model import Resolver
from zoo.families.coref.pairs import nearest_match
from zoo.families.coref.tagger import Tagger

RULES: tuple[str, ...] = get_args(Rule)


class RuleResolver(Resolver):
    def __init__(self, tagger: Tagger, rule: str) -> None:
        super().__init__(tagger)
        if rule not in RULES:
            raise ZooError(f"There is no rule {rule!r}. The rules: {', '.join(RULES)}.")
        self.rule = rule

    def using(self, rule: str | None = None, scheme: str | None = None) -> Resolver:
        super().using(scheme=scheme)
        return self if rule is None else RuleResolver(self.tagger, rule)

    def link(self, document: Document) -> np.ndarray:
        traits = self.traits(document)
        unlike_any = -1 - traits.place
        keys, may_overlap = {
            "exact": (traits.string, True),
            "exact-no-pronouns": (torch.where(traits.is_rule_pronoun > 0, unlike_any, traits.string), True),
            "last-token": (traits.last_word, True),
            "last-token-no-overlap": (traits.last_word, False),
            "content": (traits.content, False),
            "all-apart": (unlike_any, True),
            "all-together": (torch.zeros_like(unlike_any), True),
        }[self.rule]
        return nearest_match(keys, traits, may_overlap)
