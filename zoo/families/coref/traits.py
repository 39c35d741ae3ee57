"""What is known of each mention before any network has read it. Saved models rely on exactly this."""

from collections.abc import Hashable
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from zoo.data.coreference import Document
from zoo.families.coref import english
from zoo.families.coref.layout import lay_out
from zoo.families.coref.spelling import plain

# The most words of a mention that are searched for its head, and of its name that are compared.
HEAD_WORDS, NAME_WORDS = 12, 3


class Traits(NamedTuple):
    """A number for each mention. In `string` to `head`, and in `names` [mentions, NAME_WORDS], equal means alike.

    `string` also numbers a mention's repeats: `rank` of them came before it, and the nearest are `earlier` and `later`.
    """

    place: Tensor
    first: Tensor
    last: Tensor
    head_token: Tensor
    string: Tensor
    last_word: Tensor
    content: Tensor
    head: Tensor
    names: Tensor
    kind: Tensor
    is_rule_pronoun: Tensor
    rank: Tensor
    earlier: Tensor
    later: Tensor
    earlier_head: Tensor
    earlier_kind: Tensor
    sentence: Tensor
    paragraph: Tensor
    stretch: Tensor
    into_sentence: Tensor
    into_stretch: Tensor
    left_of_stretch: Tensor

    def at(self, indexes: Tensor) -> "Traits":
        return Traits(*(each[indexes] for each in self))

    def to(self, device: torch.device) -> "Traits":
        return Traits(*(each.to(device) for each in self))


def describe(document: Document, is_content: np.ndarray) -> Traits:
    typed, spans, content = document.words(), document.token_spans(), is_content.tolist()
    words, layout = list(map(plain, typed)), lay_out(document)
    numbers: dict[Hashable, int] = {}
    seen: dict[Hashable, int] = {}

    def number(key: Hashable) -> int:
        return numbers.setdefault(key, len(numbers) + 1)

    rows, names = [], np.zeros((len(spans), NAME_WORDS), np.int64)
    for index, (first, last) in enumerate(spans.tolist()):
        tokens = document.pieces.get(index, range(first, last + 1))
        string = " ".join(words[token] for token in tokens)
        stop = next((at for at, token in enumerate(tokens[1:HEAD_WORDS], 1) if words[token] in english.AFTER_HEAD), 0)
        core = [token for token in tokens[: stop or HEAD_WORDS] if words[token][0].isalnum()] or [first]
        kind = english.KIND.get(string, 0)
        named = [number(words[token]) for token in core if not kind and content[token] and _is_name(typed[token])]
        names[index, : min(len(named), NAME_WORDS)] = named[-NAME_WORDS:]
        meant = " ".join(words[token] for token in tokens if content[token]) or string
        seen[string] = rank = seen.get(string, -1) + 1
        alike = map(number, (string, words[last], meant, words[core[-1]]))
        rows.append((core[-1], *alike, kind, string in english.RULE_PRONOUNS, rank))
    head_token, string_ids, last_word, meant_ids, head, kinds, is_pronoun, ranks = (
        np.array(rows, np.int64).reshape(-1, 8).T
    )
    starts, ends = spans.T
    sentence, stretch = layout.sentence[starts], layout.stretch[starts]
    columns = (
        *(np.arange(len(spans)), starts, ends, head_token, string_ids, last_word, meant_ids, head, names, kinds),
        *(is_pronoun, ranks, earlier_alike(string_ids), len(spans) - 1 - earlier_alike(string_ids[::-1])[::-1]),
        *(earlier_alike(head), earlier_alike(kinds), sentence, layout.paragraph[starts], stretch),
        starts - np.searchsorted(layout.sentence, sentence),
        starts - np.searchsorted(layout.stretch, stretch),
        np.searchsorted(layout.stretch, stretch, side="right") - 1 - ends,
    )
    return Traits(*(torch.from_numpy(np.array(column, np.int64)) for column in columns))


def earlier_alike(keys: np.ndarray) -> np.ndarray:
    """For each key, the place of the nearest equal one before it, or -1."""
    order, earlier = np.argsort(keys, kind="stable"), np.full(len(keys), -1)
    earlier[order[1:]] = np.where(keys[order[1:]] == keys[order[:-1]], order[:-1], -1)
    return earlier


def _is_name(word: str) -> bool:
    lower = plain(word).rstrip(".")
    return word[0].isupper() and len(lower) > 1 and lower not in english.TITLES and lower not in english.KIND
