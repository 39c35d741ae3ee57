"""Tying finished word vectors to spelling, which a mix of parts knows nothing of.

Informal spellings in the vocabulary are moved towards their standard words, as in retrofitting (Faruqui et al. 2015).
Character n-grams are then fitted to mimic the words' vectors, as a bag of subwords (Zhao, Mudgal and Liang 2018).
"""

from collections.abc import Sequence

import numpy as np
from gensim.models.fasttext import ft_ngram_hashes
from scipy import sparse
from scipy.special import softmax

from zoo.families.word_vectors.config import Respelling
from zoo.families.word_vectors.data import Vocabulary
from zoo.families.word_vectors.model import unit_rows
from zoo.families.word_vectors.respelling import Respeller
from zoo.families.word_vectors.subwords import MAX_N, MIN_N

# A spelling is informal if its frequency in informal text is this many times that in standard text.
INFORMAL_RATIO = 2
# A cosine similarity that is higher by this much makes a reading e times as likely.
TEMPERATURE = 0.05
RIDGE, ITERATIONS = 0.01, 12


def retrofit(vectors: np.ndarray, vocabulary: Vocabulary, settings: Respelling) -> np.ndarray:
    """Move each informal spelling towards the readings that both its letters and its contexts speak for."""
    words, standard = vocabulary.words, vocabulary.standard_counts
    informal = vocabulary.counts - standard
    rows, unit = {word: row for row, word in enumerate(words)}, unit_rows(vectors)
    respeller = Respeller(settings, words, standard)
    moved = vectors.copy()
    for row in np.flatnonzero(informal * standard.sum() > INFORMAL_RATIO * standard * informal.sum()):
        if readings := respeller.readings(words[row]):
            # The frequent words come first, so a reading that is itself informal has mostly been moved already.
            members = [[rows[word] for word in reading] for reading in readings]
            similarities = [*(unit_rows(np.array([unit[each].mean(axis=0) for each in members])) @ unit[row])]
            priors = [*readings.values(), respeller.as_typed(words[row])]
            scores = np.log(priors) + np.array([*similarities, settings.min_similarity]) / TEMPERATURE
            weights = settings.strength * softmax(scores)[:-1]
            blend = (1 - weights.sum()) * vectors[row] + weights @ [moved[each].mean(axis=0) for each in members]
            moved[row] = blend * np.linalg.norm(vectors[row]) / np.linalg.norm(blend)
    return moved


def fit_ngrams(words: Sequence[str], vectors: np.ndarray, buckets: int) -> np.ndarray:
    """A row for each hash bucket, such that the mean over a word's n-grams comes near its vector (ridge regression)."""
    hashes = [ft_ngram_hashes(word, MIN_N, MAX_N, buckets) for word in words]
    sizes = np.array([len(each) for each in hashes])
    columns = np.fromiter((bucket for each in hashes for bucket in each), np.int32)
    shares = np.repeat(1 / np.maximum(sizes, 1), sizes).astype(np.float32)
    design = sparse.csr_matrix((shares, columns, np.append(0, sizes.cumsum())), (len(words), buckets))
    return _ridge(design, vectors)


def _ridge(design: sparse.csr_matrix, targets: np.ndarray) -> np.ndarray:
    """Preconditioned conjugate gradients, for all the targets at once. SciPy's solvers take one at a time."""
    transposed = design.T.tocsr()
    diagonal = np.asarray(transposed.power(2).sum(axis=1)) + RIDGE
    residual = transposed @ targets
    solution, direction, previous = np.zeros_like(residual), np.zeros_like(residual), 1.0
    for _ in range(ITERATIONS):
        step = residual / diagonal
        if not (size := float(np.vdot(residual, step))):
            break
        direction = step + size / previous * direction
        product = transposed @ (design @ direction) + RIDGE * direction
        rate, previous = size / float(np.vdot(direction, product)), size
        solution += rate * direction
        residual -= rate * product
    fitted: np.ndarray = solution
    return fitted
