"""Twins: different words of a bag that a model cannot tell apart, such as two unknown names with the same ends.

Swapping twins leaves a sentence's probability as it is, so only rounding would decide between them, and rounding
depends on the batch. So the search places them in alphabetical order, and the swaps are listed afterwards.
"""

from collections import Counter, defaultdict
from collections.abc import Iterator
from itertools import chain, islice, permutations, product

import numpy as np

from zoo.families.reorder.config import MAX_BEAM


def find_twins(bag: list[str], features: np.ndarray) -> list[list[str]]:
    """Each group of words that have the same `features` and occur equally often."""
    counts, groups = Counter(bag), defaultdict(list)
    for word, row in dict(zip(bag, features, strict=True)).items():
        groups[row.tobytes(), counts[word]].append(word)
    return [group for group in groups.values() if len(group) > 1]


def swaps(words: list[str], twins: list[list[str]]) -> Iterator[str]:
    """The sentence, and then those that differ from it only in where the twins stand."""
    for groups in product(*(islice(permutations(group), MAX_BEAM) for group in twins)):
        swapped = dict(zip(chain(*twins), chain(*groups), strict=True))
        yield " ".join(swapped.get(word, word) for word in words)
