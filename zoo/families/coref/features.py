"""Hand-written features of mentions and of mention pairs, and antecedent pruning.

The features are string, head and name matches and bucketed distances, in the style of Durrett and Klein (2013).
Saved models depend on their exact values and order.
"""

from collections.abc import Hashable, Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from zoo.data.coreference import Document
from zoo.families.coref.text import AFTER_HEAD, KIND, PRONOUN_KINDS, RULE_PRONOUNS, TITLES, lay_out, normalize_word
from zoo.families.coref.traits import mention_cues, pair_cues

# The most words of a mention that are searched for its head, and of its name that are compared.
HEAD_WORDS, NAME_WORDS = 12, 3
# Beyond the nearest mentions, this many candidates are taken for each attribute that matches.
DISTANT_CANDIDATES = 2
BASIC_FEATURES, PAIR_FEATURES, MENTION_FEATURES = 20, 71, 43


class MentionAttributes(NamedTuple):
    """A tensor for each attribute, with a row for each mention. Texts are held as ids, which are equal if they are."""

    position: Tensor  # The mention's index in the document.
    first: Tensor  # The indexes of its first, last and head tokens.
    last: Tensor
    head_token: Tensor
    string: Tensor  # The ids of its whole text, its last word, its content words and its head word.
    last_word: Tensor
    content: Tensor
    head: Tensor
    names: Tensor  # The ids of its capitalised words, [mentions, NAME_WORDS], padded with 0.
    kind: Tensor  # Its kind of pronoun, or 0.
    is_rule_pronoun: Tensor
    rank: Tensor  # How many earlier mentions have the same string.
    earlier: Tensor  # The previous and the next mention with the same string.
    later: Tensor
    earlier_head: Tensor  # The previous mention with the same head, and with the same kind.
    earlier_kind: Tensor
    sentence: Tensor  # The numbers of its sentence, paragraph and segment, as in `Layout`.
    paragraph: Tensor
    segment: Tensor
    into_sentence: Tensor  # The tokens before it in its sentence, and before and after it in its segment.
    into_segment: Tensor
    left_of_segment: Tensor
    cues: Tensor  # The `cue_tensor`, which has no columns for a model that does without.

    def at(self, indexes: Tensor) -> "MentionAttributes":
        return MentionAttributes(*(each[indexes] for each in self))

    def to(self, device: torch.device) -> "MentionAttributes":
        return MentionAttributes(*(each.to(device) for each in self))


def mention_attributes(document: Document, is_content: np.ndarray) -> MentionAttributes:
    typed, spans, content = document.words(), document.token_spans(), is_content.tolist()
    words, layout = list(map(normalize_word, typed)), lay_out(document)
    numbers: dict[Hashable, int] = {}
    seen: dict[Hashable, int] = {}

    def number(key: Hashable) -> int:
        return numbers.setdefault(key, len(numbers) + 1)

    rows, names = [], np.zeros((len(spans), NAME_WORDS), np.int64)
    for index, (first, last) in enumerate(spans.tolist()):
        tokens = document.pieces.get(index, range(first, last + 1))
        string = " ".join(words[token] for token in tokens)
        stop = next((at for at, token in enumerate(tokens[1:HEAD_WORDS], 1) if words[token] in AFTER_HEAD), 0)
        core = [token for token in tokens[: stop or HEAD_WORDS] if words[token][0].isalnum()] or [first]
        kind = KIND.get(string, 0)
        named = [number(words[token]) for token in core if not kind and content[token] and _is_name(typed[token])]
        names[index, : min(len(named), NAME_WORDS)] = named[-NAME_WORDS:]
        content_words = " ".join(words[token] for token in tokens if content[token]) or string
        seen[string] = rank = seen.get(string, -1) + 1
        alike = map(number, (string, words[last], content_words, words[core[-1]]))
        rows.append((core[-1], *alike, kind, string in RULE_PRONOUNS, rank))
    head_token, string_ids, last_word, content_ids, head, kinds, is_pronoun, ranks = (
        np.array(rows, np.int64).reshape(-1, 8).T
    )
    starts, ends = spans.T
    sentence, segment = layout.sentence[starts], layout.segment[starts]
    columns = (
        *(np.arange(len(spans)), starts, ends, head_token, string_ids, last_word, content_ids, head, names, kinds),
        *(is_pronoun, ranks, previous_equal(string_ids), len(spans) - 1 - previous_equal(string_ids[::-1])[::-1]),
        *(previous_equal(head), previous_equal(kinds), sentence, layout.paragraph[starts], segment),
        starts - np.searchsorted(layout.sentence, sentence),
        starts - np.searchsorted(layout.segment, segment),
        np.searchsorted(layout.segment, segment, side="right") - 1 - ends,
        np.zeros((len(spans), 0)),
    )
    return MentionAttributes(*(torch.from_numpy(np.array(column, np.int64)) for column in columns))


def previous_equal(keys: np.ndarray) -> np.ndarray:
    """For each key, the index of the nearest equal one before it, or -1."""
    order, earlier = np.argsort(keys, kind="stable"), np.full(len(keys), -1)
    earlier[order[1:]] = np.where(keys[order[1:]] == keys[order[:-1]], order[:-1], -1)
    return earlier


def _is_name(word: str) -> bool:
    lower = normalize_word(word).rstrip(".")
    return word[0].isupper() and len(lower) > 1 and lower not in TITLES and lower not in KIND


def candidates(attributes: MentionAttributes, nearest: int) -> Tensor:
    """Antecedent pruning: each mention's candidate antecedents, [mentions, candidates], padded with -1.

    They are the `nearest` mentions, and the latest before those with the same words, head, name or kind of pronoun.
    A fixed number keeps the work linear, and an entity can still be taken up again after any distance.
    """
    count, names = len(attributes.position), attributes.names.numpy()
    positions = np.arange(count)
    found = [positions[:, None] - np.arange(1, nearest + 1)]
    # A pronoun goes by its kind, and any other mention by its head.
    heads = np.where(attributes.kind.numpy() > 0, -attributes.kind.numpy(), attributes.head.numpy())
    for keys in (attributes.string.numpy()[:, None], heads[:, None], names):
        entries = (keys * (count + 1) + positions[:, None]).ravel()
        ordered = np.sort(entries)
        reach = np.searchsorted(ordered, keys * (count + 1) + np.maximum(positions - nearest, 0)[:, None])
        for back in range(1, DISTANT_CANDIDATES + 1):
            key, position = np.divmod(ordered[np.maximum(reach - back, 0)], count + 1)
            found.append(np.where((reach >= back) & (key == keys) & (keys != 0), position, -1))
    # Sorted from near to far, which also puts a mention that was found twice next to itself.
    merged = -np.sort(-np.maximum(np.concatenate(found, axis=1), -1), axis=1)
    merged[:, 1:][merged[:, 1:] == merged[:, :-1]] = -1
    merged = -np.sort(-merged, axis=1)
    return torch.from_numpy(merged[:, : max(1, (merged >= 0).sum(axis=1).max(initial=0))].copy())


def nearest_match(keys: Tensor, attributes: MentionAttributes, may_overlap: bool) -> np.ndarray:
    """For each mention, the nearest earlier one with the same key, or itself."""
    earlier, first, last = previous_equal(keys.numpy()), attributes.first.numpy(), attributes.last.numpy()
    found = earlier.copy()
    while not may_overlap and (overlaps := (found >= 0) & (last[found] >= first)).any():
        found[overlaps] = earlier[found[overlaps]]
    return np.where(found < 0, attributes.position.numpy(), found)


def basic_features(own: MentionAttributes, other: MentionAttributes) -> Tensor:
    """The feature ranker's input, [mentions, candidates, BASIC_FEATURES]. A self-pair stands for a new entity."""
    is_new = (own.position == other.position)[..., None]
    matches = own.string == other.string, own.last_word == other.last_word, own.content == other.content
    features = [
        torch.stack([*matches, other.last >= own.first], dim=-1),
        _exceeds(own.position - other.position, range(5)),
        _exceeds(own.first - other.last, range(10)),
    ]
    return torch.cat([torch.cat(features, dim=-1) & ~is_new, is_new], dim=-1)


def pair_features(own: MentionAttributes, other: MentionAttributes) -> Tensor:
    """The neural ranker's pair features, [mentions, candidates, PAIR_FEATURES], and then any cues."""
    named, other_named = own.names > 0, other.names > 0
    shared = (own.names[..., :, None] == other.names[..., None, :]) & named[..., None]
    share_name, both_named = shared.flatten(-2).any(dim=-1), named[..., 0] & other_named[..., 0]
    pronouns, segments = (own.kind > 0) & (other.kind > 0), own.segment - other.segment
    flags = [
        *(own.head == other.head, own.head_token == other.head_token),
        *(other.last >= own.last, (own.first == other.first) & (own.last > other.last)),
        *(share_name, both_named & ~share_name),
        share_name & (shared.any(dim=-1) == named).all(dim=-1),
        share_name & (shared.any(dim=-2) == other_named).all(dim=-1),
        share_name & (own.names[..., 0] == other.names[..., 0]),
        *(pronouns & (own.kind == other.kind), pronouns & (own.kind != other.kind)),
        # Whether something between the two is a likelier match.
        *(other.later < own.position, own.earlier > other.position, own.earlier_head > other.position),
        (own.kind > 0) & (own.earlier_kind > other.position),
    ]
    apart = segments.clamp(max=7)[..., None] == torch.arange(8, device=segments.device)
    is_quoted = (own.segment % 2 == 1)[..., None]
    features = [
        basic_features(own, other),
        torch.stack(flags, dim=-1),
        _exceeds(own.position - other.position, (6, 9, 14, 20, 30, 60)),
        _exceeds(own.first - other.last, (16, 32, 64, 200)),
        _exceeds(own.sentence - other.sentence, (0, 1, 2, 3, 6, 12)),
        _exceeds(own.paragraph - other.paragraph, (0, 1, 2, 3)),
        *(apart & is_quoted, apart & ~is_quoted),
    ]
    if own.cues.shape[-1]:
        features.append(pair_cues(own.cues, other.cues))
    return torch.cat(features, dim=-1)


def mention_features(attributes: MentionAttributes) -> Tensor:
    """[mentions, MENTION_FEATURES], and then any cues."""
    position = attributes.position
    flags = attributes.segment % 2 == 1, attributes.later < len(position), attributes.earlier_head >= 0
    features = [
        torch.stack(flags, dim=-1),
        attributes.kind[:, None] == torch.arange(len(PRONOUN_KINDS) + 1, device=position.device),
        attributes.names > 0,
        _exceeds(attributes.last - attributes.first, (0, 1, 2, 4, 8)),
        _exceeds(attributes.rank, (0, 1, 3, 7)),
        _exceeds(position - attributes.earlier, (2, 8, 32)) & (attributes.earlier >= 0)[:, None],
        _exceeds(position, (0, 2, 8)),
        _exceeds(attributes.into_sentence, (0, 1, 3, 8)),
        _exceeds(attributes.into_segment, (0, 1, 3, 8)),
        _exceeds(attributes.left_of_segment, (1, 2, 4, 10)),
    ]
    if attributes.cues.shape[-1]:
        features.append(mention_cues(attributes.cues))
    return torch.cat(features, dim=-1)


def _exceeds(values: Tensor, edges: Sequence[int]) -> Tensor:
    """Bucket the values as a thermometer code: one Boolean for each edge."""
    return torch.stack([values > edge for edge in edges], dim=-1)
