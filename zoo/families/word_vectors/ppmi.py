"""Count-based vectors: a truncated SVD of positive pointwise mutual information (Levy, Goldberg and Dagan 2015).

A context is a word at one position, so these vectors see word order, which word2vec does not.
"""

from collections.abc import Iterable, Sequence

import numpy as np
from scipy import sparse
from sklearn.preprocessing import normalize
from sklearn.utils.extmath import randomized_svd

from zoo.families.word_vectors.config import PpmiPart
from zoo.texts import chunks

# Raising the contexts' counts to this power keeps rare ones from getting the highest scores.
SMOOTHING = 0.75
# The weight of a context falls with its distance to this power.
DISTANCE_DECAY = 0.75
LINES_AT_ONCE = 50_000


def ppmi_vectors(part: PpmiPart, lines: Iterable[list[str]], words: Sequence[str], seed: int) -> np.ndarray:
    offsets = [offset for offset in range(-part.window, part.window + 1) if offset]
    counts = _count(lines, words, offsets, min(part.contexts, len(words)))
    blocks = [_ppmi(each) / abs(offset) ** DISTANCE_DECAY for offset, each in zip(offsets, counts, strict=True)]
    matrix = normalize(sparse.hstack(blocks, "csr", np.float32))
    matrix.eliminate_zeros()
    _, _, axes = randomized_svd(matrix, part.width, n_iter=3, random_state=seed)
    vectors: np.ndarray = matrix @ axes.T
    return vectors


def _count(
    lines: Iterable[list[str]], words: Sequence[str], offsets: list[int], contexts: int
) -> list[sparse.csr_matrix]:
    """For each offset, how often each word has each of the most frequent words at that distance."""
    rows, gap = {word: row for row, word in enumerate(words)}, [""] * max(offsets)
    totals = [sparse.csr_matrix((len(words), contexts)) for _ in offsets]
    for chunk in chunks(lines, LINES_AT_ONCE):
        ids = np.array([rows.get(word, -1) for line in chunk for word in line + gap], np.int32)
        for at, offset in enumerate(offsets):
            # The gap after the last line keeps what rolls round from the other end out of reach.
            beside = np.roll(ids, -offset)
            kept = (ids >= 0) & (beside >= 0) & (beside < contexts)
            totals[at] += sparse.csr_matrix((np.ones(kept.sum()), (ids[kept], beside[kept])), totals[at].shape)
    return totals


def _ppmi(counts: sparse.csr_matrix) -> sparse.coo_matrix:
    scores = counts.tocoo()
    of_words, of_contexts = np.ravel(counts.sum(axis=1)), np.ravel(counts.sum(axis=0)) ** SMOOTHING
    expected = of_words[scores.row] * of_contexts[scores.col] / of_contexts.sum()
    scores.data = np.maximum(np.log(scores.data / expected), 0)
    return scores
