"""Word vectors that give an unseen word a vector from its spelling. Users' pickles name this module and its class."""

from functools import cached_property
from typing import Any

import numpy as np
from gensim.models.fasttext import FastTextKeyedVectors

from zoo.data.words import lower_case, spelling
from zoo.families.word_vectors.respelling import Respeller

# The lengths of the character n-grams. Saved models rely on them.
MIN_N, MAX_N = 3, 5
MAX_WORD_LENGTH = 100
# The n-grams keep some weight even beside a reading that is certain, so that two spellings never get one vector.
MAX_READING_WEIGHT = 0.7


class SubwordVectors(FastTextKeyedVectors):  # type: ignore[misc]
    """gensim's fastText vectors, which also find a word whatever its case, and read informal spellings.

    A word of the vocabulary has a finished vector. The n-grams serve only the other words.
    """

    def __init__(self, ngrams: np.ndarray, language: str | None, respeller: Respeller | None) -> None:
        super().__init__(ngrams.shape[1], MIN_N, MAX_N, len(ngrams))
        self.vectors_ngrams, self.splitting_language, self.respeller = ngrams, language, respeller

    def __contains__(self, word: object) -> bool:
        """Whether `word` gets a vector. N-grams of a script that the model never read would give only noise."""
        if self.has_index_for(word):
            return True
        if not isinstance(word, str) or len(word) > MAX_WORD_LENGTH:
            return False
        return not self._alphabet.isdisjoint(self._key(word))

    def get_index(self, key: Any, default: int | None = None) -> Any:
        return super().get_index(self._key(key), default)

    def get_vector(self, word: Any, norm: bool = False) -> Any:
        if self.has_index_for(word) or word not in self:
            # The fastText class takes no row numbers, and raises no KeyError.
            return super(FastTextKeyedVectors, self).get_vector(word, norm)
        typed = self._key(word)
        vector = super().get_vector(typed)
        if self.respeller and (readings := self.respeller.posteriors(typed)):
            weights = MAX_READING_WEIGHT * np.array(list(readings.values()), np.float32)
            vector = (1 - weights.sum()) * vector + weights @ [self[reading].mean(axis=0) for reading in readings]
        return vector / max(np.linalg.norm(vector), 1e-12) if norm else vector

    def most_similar_cosmul(self, positive: Any = None, negative: Any = None, *arguments: Any, **options: Any) -> Any:
        # gensim looks in the vocabulary itself for the words to leave out of its answer.
        sides = (
            list(map(self._key, side)) if isinstance(side, list | tuple) else self._key(side)
            for side in (positive, negative)
        )
        return super().most_similar_cosmul(*sides, *arguments, **options)

    def adjust_vectors(self) -> None:
        """gensim would add the n-grams to the words' vectors, which are finished."""

    def recalc_char_ngram_buckets(self) -> None:
        """Only training and `adjust_vectors` need each word's buckets, which take seconds to find."""

    def _save_specials(self, *arguments: Any, **options: Any) -> Any:
        # The fastText class leaves the words' vectors out, to make them again from the n-grams.
        return super(FastTextKeyedVectors, self)._save_specials(*arguments, **options)

    def _key(self, word: Any) -> Any:
        if not isinstance(word, str) or word in self.key_to_index:
            return word
        return lower_case(spelling(word), self.splitting_language or "und")

    @cached_property
    def _alphabet(self) -> frozenset[str]:
        return frozenset(filter(str.isalpha, set("".join(map(str, self.index_to_key)))))
