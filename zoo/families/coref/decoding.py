"""From the network's scores to mentions and links."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence

import numpy as np
import torch
from torch import Tensor

from zoo.families.coref.english import HE, IT

# A mention's choices after these have next to no probability.
CHOICES = 12
# What is left of an entity's probability for "she", once it has mostly been "he".
CLASH = 0.05


def choose_spans(logits: Tensor, threshold: float, beside: Iterable[Sequence[int]] = ()) -> np.ndarray:
    """First and last tokens of the spans over `threshold`. They may nest; of two that cross, the better stays.

    None crosses a span that it is to stand `beside`.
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


def choose_links(scores: Tensor, earlier: Tensor, kinds: Tensor, novelty: float) -> np.ndarray:
    """Each mention joins the entity that has the most probability over all its mentions, or starts a new one."""
    chances = torch.cat([scores[:, :1] + novelty, scores[:, 1:]], dim=1).softmax(dim=1)
    best, columns = (part[:, :CHOICES] for part in chances[:, 1:].sort(dim=1, descending=True, stable=True))
    rows = zip(chances[:, 0].tolist(), best.tolist(), earlier.gather(1, columns).tolist(), kinds.tolist(), strict=True)
    antecedents: list[int] = []
    entities: list[int] = []
    genders: dict[int, Counter[int]] = defaultdict(Counter)
    for index, (new, shares, others, kind) in enumerate(rows):
        totals, links = {index: new}, {index: index}
        for share, other in zip(shares, others, strict=True):
            if other >= 0:
                entity = entities[other]
                seen = genders.get(entity)
                clashes = HE <= kind <= IT and seen and seen[kind] < max(seen.values())
                totals[entity] = totals.get(entity, 0.0) + share * (CLASH if clashes else 1.0)
                links.setdefault(entity, other)
        entities.append(max(totals, key=totals.__getitem__))
        antecedents.append(links[entities[-1]])
        if HE <= kind <= IT:
            genders[entities[-1]][kind] += 1
    return np.array(antecedents, np.int64)
