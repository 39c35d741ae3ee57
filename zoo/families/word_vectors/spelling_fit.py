"""Tying finished word vectors to spelling, which a mix of parts knows nothing of.

Informal spellings in the vocabulary are moved towards their standard words, as in retrofitting (Faruqui et al. 2015).
Character n-grams are then fitted to mimic the words' vectors, as a bag of subwords (Zhao, Mudgal and Liang 2018).
"""

from collections.abc import Sequence

import numpy as np
from gensim.matutils import argsort
from gensim.models.fasttext import ft_ngram_hashes
from scipy import sparse
from scipy.special import softmax

from zoo.families.word_vectors.config import Respelling
from zoo.families.word_vectors.data import Vocabulary
from zoo.families.word_vectors.model import unit_rows
from zoo.families.word_vectors.respelling import Respeller
from zoo.families.word_vectors.subwords import MAX_N, MIN_N
from zoo.texts import chunks

# A spelling is informal if its frequency in informal text is this many times that in standard text.
INFORMAL_RATIO = 2
# A reading's contexts speak for it if it is about as near as the spelling's tenth nearest common standard word.
STANDARD_WORDS, NEIGHBOURS, MARGIN = 6000, 10, 0.08
# A cosine similarity that is higher by this much makes a reading e times as likely.
TEMPERATURE = 0.05
# The contexts of a word with this count get half the trust, and up to this count its frequency says nothing.
RARE_COUNT = 10
# This much of a spelling's frequency in informal text goes to the belief that it is a word of its own, such as slang.
OWN_WORD_SHARE = 0.1
SLANG_NEIGHBOURS, SLANG_PULL = 3, 0.4
SPREAD = 1.1
RIDGE, ITERATIONS = 0.05, 12


def retrofit(vectors: np.ndarray, vocabulary: Vocabulary, settings: Respelling, seed: int) -> np.ndarray:
    """Move each informal spelling towards the readings that both its letters and its contexts speak for."""
    words, counts, standard_counts = vocabulary
    informal_counts = counts - standard_counts
    informal = informal_counts * standard_counts.sum() > INFORMAL_RATIO * standard_counts * informal_counts.sum()
    if not informal.any():
        return vectors
    unit = _without_register(unit_rows(vectors), informal)
    rows, respeller = {word: row for row, word in enumerate(words)}, Respeller(settings, words, standard_counts)
    own_frequencies = OWN_WORD_SHARE * np.maximum(informal_counts - RARE_COUNT, 0) / informal_counts.sum()
    moved, standard = unit.copy(), unit[~informal][:STANDARD_WORDS]
    for chunk in chunks(np.flatnonzero(informal)):
        for row, similarities in zip(chunk, unit[chunk] @ standard.T, strict=True):
            nearest = argsort(similarities, NEIGHBOURS, reverse=True)
            # A spelling stands only for words that are more common than itself, and so have been moved already.
            readings = {
                reading: probability
                for reading, probability in respeller.readings(words[row]).items()
                if all(rows[word] < row for word in reading)
            }
            certainty = 0.0
            if readings:
                members = [[rows[word] for word in reading] for reading in readings]
                contexts, targets = (
                    unit_rows(np.array([table[each].mean(axis=0) for each in members])) for table in (unit, moved)
                )
                evidence = (contexts @ unit[row] - similarities[nearest[-1]] + MARGIN) / TEMPERATURE
                scores = np.log(list(readings.values())) + evidence * counts[row] / (counts[row] + RARE_COUNT)
                own_score = np.log(respeller.as_typed(words[row]) + own_frequencies[row])
                posteriors = softmax([*scores, own_score])[:-1]
                certainty = posteriors.sum()
                moved[row] += settings.strength * (posteriors @ targets - certainty * unit[row])
            # Where the letters give no reading, as for slang, the contexts alone name the nearest standard words.
            moved[row] += (1 - certainty) * SLANG_PULL * standard[nearest[:SLANG_NEIGHBOURS]].sum(axis=0)
    moved[informal] = _spread(unit_rows(moved[informal]), counts[informal], seed)
    return unit_rows(moved)


def _spread(unit: np.ndarray, counts: np.ndarray, seed: int) -> np.ndarray:
    """Give each spelling a random direction of its own, the longer the rarer it is.

    The dozens of spellings of one word then lie nearer to that word than to each other, and do not crowd it out.
    """
    directions = unit_rows(np.random.RandomState(seed).standard_normal(unit.shape))
    spread: np.ndarray = unit + SPREAD * directions * (RARE_COUNT / (RARE_COUNT + counts[:, None])) ** 0.25
    return spread


def _without_register(unit: np.ndarray, informal: np.ndarray) -> np.ndarray:
    """Project out the direction that parts informal words from standard ones, whatever they mean."""
    direction = unit_rows(unit[informal].mean(axis=0, keepdims=True) - unit[~informal].mean(axis=0))
    return unit_rows(unit - unit @ direction.T @ direction)


def fit_ngrams(words: Sequence[str], vectors: np.ndarray, buckets: int) -> np.ndarray:
    """A row for each hash bucket, such that the mean over a word's n-grams comes near its vector (ridge regression)."""
    return _ridge(_design(words, buckets), vectors)


def smooth_rare_words(vocabulary: Vocabulary, vectors: np.ndarray, ngrams: np.ndarray) -> np.ndarray:
    """Blend in what its spelling suggests, for each word with too few contexts to trust them."""
    rare = np.flatnonzero(vocabulary.counts < RARE_COUNT)
    spelled = _design([vocabulary.words[row] for row in rare], len(ngrams)) @ ngrams
    smoothed = vectors.copy()
    smoothed[rare] = unit_rows(vectors[rare] + (RARE_COUNT / vocabulary.counts[rare, None] - 1) * spelled)
    return smoothed


def _design(words: Sequence[str], buckets: int) -> sparse.csr_matrix:
    """The matrix that takes the mean of each word's n-grams."""
    hashes = [ft_ngram_hashes(word, MIN_N, MAX_N, buckets) for word in words]
    sizes = np.array([len(each) for each in hashes], int)
    columns = np.fromiter((bucket for each in hashes for bucket in each), np.int32)
    shares = np.repeat(1 / np.maximum(sizes, 1), sizes).astype(np.float32)
    return sparse.csr_matrix((shares, columns, np.append(0, sizes.cumsum())), (len(words), buckets))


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
