"""The earlier mentions that each one is compared with, and the Boolean features of those pairs."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from zoo.families.coref.english import PRONOUN_KINDS
from zoo.families.coref.traits import Traits, earlier_alike

# Beyond the nearest mentions, this many are taken for each way of being alike.
DISTANT = 2
BASIC_FEATURES, PAIR_FEATURES, MENTION_FEATURES = 20, 71, 43


def candidates(traits: Traits, nearest: int) -> Tensor:
    """[mentions, candidates], with -1 for none.

    They are the `nearest` mentions, and the latest before those with the same words, head, name or kind of pronoun.
    A fixed number keeps the work linear, and an entity can still be taken up again after any distance.
    """
    count, names = len(traits.place), traits.names.numpy()
    places = np.arange(count)
    found = [places[:, None] - np.arange(1, nearest + 1)]
    # A pronoun goes by its kind, and any other mention by its head.
    heads = np.where(traits.kind.numpy() > 0, -traits.kind.numpy(), traits.head.numpy())
    for keys in (traits.string.numpy()[:, None], heads[:, None], names):
        entries = (keys * (count + 1) + places[:, None]).ravel()
        ordered = np.sort(entries)
        reach = np.searchsorted(ordered, keys * (count + 1) + np.maximum(places - nearest, 0)[:, None])
        for back in range(1, DISTANT + 1):
            key, place = np.divmod(ordered[np.maximum(reach - back, 0)], count + 1)
            found.append(np.where((reach >= back) & (key == keys) & (keys != 0), place, -1))
    # Sorted from near to far, which also puts a mention that was found twice next to itself.
    merged = -np.sort(-np.maximum(np.concatenate(found, axis=1), -1), axis=1)
    merged[:, 1:][merged[:, 1:] == merged[:, :-1]] = -1
    merged = -np.sort(-merged, axis=1)
    return torch.from_numpy(merged[:, : max(1, (merged >= 0).sum(axis=1).max(initial=0))].copy())


def nearest_match(keys: Tensor, traits: Traits, may_overlap: bool) -> np.ndarray:
    """For each mention, the nearest earlier one with the same key, or itself."""
    earlier, first, last = earlier_alike(keys.numpy()), traits.first.numpy(), traits.last.numpy()
    found = earlier.copy()
    while not may_overlap and (overlaps := (found >= 0) & (last[found] >= first)).any():
        found[overlaps] = earlier[found[overlaps]]
    return np.where(found < 0, traits.place.numpy(), found)


def basic_features(own: Traits, other: Traits) -> Tensor:
    """The feature ranker's, [mentions, candidates, BASIC_FEATURES]. A mention paired with itself is a new entity."""
    is_new = (own.place == other.place)[..., None]
    matches = own.string == other.string, own.last_word == other.last_word, own.content == other.content
    features = [
        torch.stack([*matches, other.last >= own.first], dim=-1),
        _over(own.place - other.place, range(5)),
        _over(own.first - other.last, range(10)),
    ]
    return torch.cat([torch.cat(features, dim=-1) & ~is_new, is_new], dim=-1)


def pair_features(own: Traits, other: Traits) -> Tensor:
    """The neural ranker's, [mentions, candidates, PAIR_FEATURES]."""
    named, other_named = own.names > 0, other.names > 0
    shared = (own.names[..., :, None] == other.names[..., None, :]) & named[..., None]
    shares, both_named = shared.flatten(-2).any(dim=-1), named[..., 0] & other_named[..., 0]
    pronouns, stretches = (own.kind > 0) & (other.kind > 0), own.stretch - other.stretch
    flags = [
        *(own.head == other.head, own.head_token == other.head_token),
        *(other.last >= own.last, (own.first == other.first) & (own.last > other.last)),
        *(shares, both_named & ~shares),
        shares & (shared.any(dim=-1) == named).all(dim=-1),
        shares & (shared.any(dim=-2) == other_named).all(dim=-1),
        shares & (own.names[..., 0] == other.names[..., 0]),
        *(pronouns & (own.kind == other.kind), pronouns & (own.kind != other.kind)),
        # Whether something between the two is a likelier match.
        *(other.later < own.place, own.earlier > other.place, own.earlier_head > other.place),
        (own.kind > 0) & (own.earlier_kind > other.place),
    ]
    apart = stretches.clamp(max=7)[..., None] == torch.arange(8, device=stretches.device)
    is_quoted = (own.stretch % 2 == 1)[..., None]
    features = [
        basic_features(own, other),
        torch.stack(flags, dim=-1),
        _over(own.place - other.place, (6, 9, 14, 20, 30, 60)),
        _over(own.first - other.last, (16, 32, 64, 200)),
        _over(own.sentence - other.sentence, (0, 1, 2, 3, 6, 12)),
        _over(own.paragraph - other.paragraph, (0, 1, 2, 3)),
        *(apart & is_quoted, apart & ~is_quoted),
    ]
    return torch.cat(features, dim=-1)


def mention_features(traits: Traits) -> Tensor:
    """[mentions, MENTION_FEATURES]"""
    place = traits.place
    flags = traits.stretch % 2 == 1, traits.later < len(place), traits.earlier_head >= 0
    features = [
        torch.stack(flags, dim=-1),
        traits.kind[:, None] == torch.arange(len(PRONOUN_KINDS) + 1, device=place.device),
        traits.names > 0,
        _over(traits.last - traits.first, (0, 1, 2, 4, 8)),
        _over(traits.rank, (0, 1, 3, 7)),
        _over(place - traits.earlier, (2, 8, 32)) & (traits.earlier >= 0)[:, None],
        _over(place, (0, 2, 8)),
        _over(traits.into_sentence, (0, 1, 3, 8)),
        _over(traits.into_stretch, (0, 1, 3, 8)),
        _over(traits.left_of_stretch, (1, 2, 4, 10)),
    ]
    return torch.cat(features, dim=-1)


def _over(values: Tensor, edges: Sequence[int]) -> Tensor:
    return torch.stack([values > edge for edge in edges], dim=-1)
