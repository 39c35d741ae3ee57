"""Which words are content words: nouns, pronouns, adjectives and numbers."""

import re
from collections.abc import Sequence

import numpy as np

from zoo.data.coreference import Document
from zoo.errors import ZooError
from zoo.families.coref.spelling import ENDING, LAST_LETTERS, SHAPE, WHOLE, spell

# Universal Dependencies' tags, then the Penn Treebank's.
CONTENT_TAG = re.compile("NOUN|PROPN|PRON|ADJ|NUM|NN|PRP|JJ|CD")
# Each clue is a column of a word's spelling, and where that word stands from the one that is tagged.
CLUES = (
    *((column, 0) for column in (WHOLE, ENDING, LAST_LETTERS, SHAPE)),
    *((column, step) for column in (WHOLE, LAST_LETTERS) for step in (-1, 1)),
)
BUCKETS = 2**14
TAGGER = "tagger"


class Tagger:
    """A linear model with a weight for each hashed clue."""

    def __init__(self, weights: np.ndarray | None) -> None:
        if weights is None or weights.shape != (len(CLUES), BUCKETS):
            raise ZooError("The weights have no tagger, so they are not a coreference resolver's.")
        self.weights = weights

    def content(self, document: Document) -> np.ndarray:
        """For each token, by the file's tags if it has them."""
        if document.tags is not None:
            return _from_tags(document.tags)
        return np.asarray(self.weights.ravel()[_clues(document)].sum(axis=1) > 0)


def train_tagger(documents: Sequence[Document]) -> Tagger:
    from scipy.sparse import csr_array
    from sklearn.linear_model import LogisticRegression

    content = np.concatenate([_from_tags(document.tags or ()) for document in documents] or [np.zeros(0, bool)])
    if content.all() or not content.any():
        raise ZooError(
            "The training files have no parts of speech that zoo knows, so no tagger can be trained. "
            'To use ours, add this to the recipe: parent = "coref-rules"'
        )
    columns = np.concatenate([_clues(document) for document in documents if document.tags]).ravel().astype(np.int32)
    starts = np.arange(0, len(columns) + 1, len(CLUES), dtype=np.int32)
    rows = csr_array((np.ones(len(columns)), columns, starts), shape=(len(content), len(CLUES) * BUCKETS))
    model = LogisticRegression(fit_intercept=False, solver="liblinear", random_state=0).fit(rows, content)
    return Tagger(model.coef_.reshape(len(CLUES), BUCKETS).astype(np.float32))


def _from_tags(tags: Sequence[str]) -> np.ndarray:
    return np.array([bool(CONTENT_TAG.match(tag)) for tag in tags], bool)


def _clues(document: Document) -> np.ndarray:
    count, padded = len(document.tokens), np.pad(spell(document.words()) % BUCKETS, ((1, 1), (0, 0)))
    clues = np.stack([padded[1 + step : 1 + step + count, column] for column, step in CLUES], axis=1)
    return np.asarray(clues + BUCKETS * np.arange(len(CLUES)))
