"""A word-vector recipe: the parts that vectors come from, and the mixes of them to choose among."""

import re
from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from zoo.artifacts.weights import Storage
from zoo.recipe import Evaluation, HubModel, Recipe
from zoo.settings import Name, Settings
from zoo.source import DOCUMENT_KEYS, TABLE_KEYS, Pattern, Replacement
from zoo.training.config import Positive

Probability = Annotated[float, Field(gt=0, le=1)]


class VocabularyConfig(Settings):
    """Which words get a vector."""

    min_count: Positive = 5
    """The fewest times that a word must occur in the training text."""
    size: Positive = 100_000
    """The most words that are kept, the most frequent first."""
    exclude: list[str] | None = None
    """Words to leave out, in lower case. Links, e-mail addresses and handles are always left out."""
    legacy_splitting: bool = False
    """Cut words at joiners and ignore the language, as models saved before 0.5 do."""


class GensimPart(Settings):
    """Vectors that gensim trains on the recipe's text: word2vec, or fastText with `subwords`."""

    kind: Literal["gensim"]
    """Selects this kind of part."""
    algorithm: Literal["skipgram", "cbow"] = "skipgram"
    """The training objective: skip-gram, or continuous bag of words (CBOW)."""
    subwords: bool = False
    """Add character n-grams to each word, which makes the part fastText. The saved model then has subwords too."""
    width: Positive = 128
    """The dimension of the vectors."""
    window: Positive = 2
    """The context window: the most words on each side that count as context."""
    epochs: Positive = 10
    """The number of passes over the text."""
    negative: Positive = 5
    """Negative sampling: the number of noise words for each true one."""
    sample: Annotated[float, Field(ge=0)] = 0.001
    """The subsampling threshold: words more frequent than this fraction of the text are randomly skipped. 0 turns it
    off."""


class PpmiPart(Settings):
    """Vectors from counts of the words at each position around a word: PPMI, reduced by SVD."""

    kind: Literal["ppmi"]
    """Selects this kind of part."""
    width: Positive = 128
    """The dimension of the vectors."""
    window: Positive = 2
    """The context window: the most words on each side that count as context."""
    contexts: Positive = 10_000
    """How many of the most frequent words count as contexts."""


class PretrainedPart(Settings):
    """Vectors from a model that is already trained."""

    words: Positive | None = None
    """Give only this many words a vector, the most frequent in the text that is not informal. The others rely on the
    other parts."""


class LanguageModelPart(PretrainedPart):
    """The embedding matrix of one of the zoo's language models."""

    kind: Literal["language_model"]
    """Selects this kind of part."""
    parent: str
    """The language model. A word's vector is the mean of its subword tokens' embeddings."""


class EncoderPart(PretrainedPart, HubModel):
    """Each word is passed alone through a Hub encoder, and its tokens' hidden states are mean-pooled."""

    kind: Literal["encoder"]
    """Selects this kind of part."""


Part = Annotated[GensimPart | PpmiPart | LanguageModelPart | EncoderPart, Field(discriminator="kind")]
Weights = Annotated[dict[Name, Annotated[float, Field(gt=0)]], Field(min_length=1)]


class SpellingRule(Replacement):
    """Undoes one habit of informal spelling, within a lower-cased word."""

    probability: Probability
    """How often people follow the habit where they could."""

    @model_validator(mode="after")
    def _can_replace(self) -> Self:
        try:
            re.sub(self.pattern, self.by, "")
        except (re.error, IndexError) as error:
            raise ValueError(f"'by' does not fit the pattern ({error})") from error
        return self


class Respelling(Settings):
    """Lexical normalisation, which puts an informal spelling near the standard word that it stands for."""

    informal: list[Name] = []
    """The sources of informal text. The others show what the standard words are."""
    rules: list[SpellingRule] = []
    """Rewrites from an informal spelling towards a standard one, each as `{ pattern, by, probability }`. Any of them
    may apply, in this order."""
    droppable: list[Pattern] = []
    """Regular expressions for the letters that people leave out, such as vowels. They are applied in this order."""
    dropped_letter: Probability = 0.3
    """The probability of leaving out one such letter."""
    merged_words: Annotated[float, Field(ge=0, le=1)] = 0.1
    """The probability of leaving out the space between two words."""
    strength: Annotated[float, Field(ge=0, lt=1)] = 0.65
    """The weight of the standard word in the vector of a spelling in the vocabulary, when the reading is certain."""


class VectorEvaluation(Evaluation):
    """A test of word vectors."""

    kind: Literal["synonyms", "frequent-synonyms", "spellings", "coverage"] = "synonyms"
    """`synonyms` reads groups of them, and counts the words that have one among their 10 nearest candidates.
    `frequent-synonyms` takes only the alphabetic words that occur at least 10 times in the training text. `spellings`
    reads informal texts with their standard forms, and counts the spellings that have the standard word among their 10
    nearest words. `coverage` is the fraction of a text's tokens that are in the vocabulary."""

    @model_validator(mode="after")
    def _has_data(self) -> Self:
        if self.data is None and (self.kind != "coverage" or self.source is None):
            raise ValueError("a test of word vectors needs 'data', or for coverage a held-out 'source'")
        return self


class WordVectorsConfig(Recipe):
    """A source with `split = "validation"` holds the synonym groups that choose among the parts and mixes.

    One with `split = "test"` is text to measure coverage on, and none of its paragraphs is trained on.
    """

    vocabulary: VocabularyConfig = VocabularyConfig()
    """Which words get a vector."""
    parts: Annotated[dict[Name, Part], Field(min_length=1)]
    """The sources of vectors, by name. Each has a `kind`: `gensim`, `ppmi`, `language_model` or `encoder`."""
    mixes: dict[Name, Weights] = {}
    """Meta-embeddings to choose among: for each name, a weight for each part that is concatenated."""
    width: Positive = 256
    """The dimension of the saved vectors: the number of principal components that are kept."""
    whitening: Annotated[float, Field(ge=0, le=1)] = 0.5
    """The strength of PCA whitening, which evens out the variance of each part's components, from 0 (none) to 1
    (full)."""
    raw: bool = False
    """Keep the vectors as they come, without centring, whitening or reducing them."""
    subwords: bool | None = None
    """Whether to save character n-grams, which give an unseen word a vector. By default, they are saved if a part has
    `subwords`, or the recipe has `buckets` or `respelling`."""
    buckets: Positive | None = None
    """The number of hash buckets that the saved n-grams share. By default, there are four for each word."""
    respelling: Respelling | None = None
    """How informal spellings are put near their standard words."""
    storage: Storage | Literal["int4"] = "float16"
    """The number type in which the vectors are saved."""
    baseline: bool = True
    """Also measure word2vec with gensim's default settings."""
    candidate_sources: Annotated[list[Name], Field(min_length=1)] | None = None
    """The training sources in which `frequent-synonyms` counts words, if not all of them. This keeps a test's
    candidates the same when text is added."""
    evaluations: dict[Name, VectorEvaluation] = {}  # type: ignore[assignment]
    """The tests of synonyms, spellings and coverage, by name."""

    def source_keys(self, name: str) -> set[str]:
        return (TABLE_KEYS if self.data[name].split == "validation" else DOCUMENT_KEYS) | {"split"}

    def evaluation_keys(self, evaluation: Evaluation) -> set[str]:
        return DOCUMENT_KEYS if evaluation.kind == "coverage" else TABLE_KEYS

    def ignored(self) -> dict[str, str]:
        unread = super().ignored() | {"parent": "family"}
        unread |= dict.fromkeys(["buckets", "respelling"] if self.subwords is False else [], "subwords")
        return unread | dict.fromkeys(["width", "whitening"] if self.raw else [], "raw")

    @property
    def has_subwords(self) -> bool:
        if self.subwords is not None:
            return self.subwords
        in_a_part = any(isinstance(part, GensimPart) and part.subwords for part in self.parts.values())
        return in_a_part or self.buckets is not None or self.respelling is not None

    @property
    def splitting_language(self) -> str | None:
        """What `zoo.data.words.splitter` takes."""
        return None if self.vocabulary.legacy_splitting else self.languages[0]

    @property
    def candidates(self) -> dict[str, dict[str, float]]:
        """Each part alone, then each mix."""
        return {name: {name: 1.0} for name in self.parts} | self.mixes

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        for name, weights in self.mixes.items():
            if name in self.parts:
                raise ValueError(f"'mixes.{name}' has the name of a part")
            if unknown := sorted(weights.keys() - self.parts.keys()):
                raise ValueError(f"'mixes.{name}' names '{unknown[0]}', which is not in 'parts'")
        splits = [source.split for source in self.data.values()]
        training = {name for name, source in self.data.items() if source.split in (None, "train")}
        informal = set(self.respelling.informal if self.respelling else ())
        if not training - informal:
            raise ValueError("'data' needs text to train on, which is neither held out nor all informal")
        for key, names in (("candidate_sources", self.candidate_sources or ()), ("respelling.informal", informal)):
            if unknown := sorted(set(names) - training):
                raise ValueError(f"'{key}' names '{unknown[0]}', which is not a source of training text")
        if len(self.parts) > 1 and len(self.mixes) != 1 and "validation" not in splits:
            raise ValueError("give exactly one mix, or synonyms to choose by in a source with split = 'validation'")
        if self.raw and self.respelling:
            raise ValueError("'respelling' changes the vectors, so they cannot be 'raw'")
        if self.parent is not None:
            raise ValueError("word vectors have no 'parent'; name it in a part of kind 'language_model'")
        return self
