"""A reorderer's recipe."""

from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from zoo.artifacts.weights import Storage
from zoo.recipe import Evaluation, Recipe
from zoo.settings import Fraction, Name, Settings
from zoo.source import DOCUMENT_KEYS, Pattern
from zoo.training.config import Positive, TrainingSettings

MAX_BEAM = 100
Probability = Annotated[float, Field(ge=0, le=1)]


class SentenceSettings(Settings):
    """How text is cut into sentences, and which of those count as common."""

    boundary: Pattern = r"(?<=[.!?\u0964\u061f])\s+"
    """A regular expression at which paragraphs are split into sentences."""
    min_words: Annotated[int, Field(ge=2)] = 3
    """Sentences with fewer words are dropped."""
    common_words: Positive = 10_000
    """A common sentence has only words from among this many most frequent ones."""
    common_length: Positive = 30
    """The most words that a common sentence has."""


class SentenceSplit(Settings):
    """Sentences that differ only in case and punctuation count as one, so they never fall into two splits."""

    validation: Annotated[float, Field(gt=0, lt=0.5)] = 0.02
    """The fraction of distinct sentences held out for validation."""
    test: Annotated[float, Field(ge=0, lt=0.5)] = 0.05
    """The fraction of distinct sentences held out for testing."""


class PointerNetworkSettings(Settings):
    """The sizes and optional parts of the pointer network."""

    least_counts: Annotated[list[Annotated[int, Field(ge=1, le=4)]], Field(max_length=5)] = [1, 2, 2]
    """The count cut-offs for bigrams, trigrams and so on: a rarer n-gram is not kept. Each kept n-gram counts as one
    parameter. Give two to five cut-offs, or `[]` for a network without n-gram counts."""
    vocabulary: Annotated[int, Field(ge=8)] = 10_000
    """The most words that get an embedding of their own."""
    affixes: Annotated[int, Field(gt=0)] = 2000
    """The number of hash buckets for the first and last letters of words, by which unknown words are placed."""
    max_words: Annotated[int, Field(ge=2, le=256)] = 64
    """The longest sentence that the model accepts, in words."""
    embedding_width: Positive = 128
    """The size of the word embeddings."""
    width: Positive = 192
    """The transformer's hidden size. It must be a multiple of `heads`."""
    layers: Annotated[int, Field(gt=0, le=64)] = 4
    """The number of transformer blocks."""
    heads: Positive = 4
    """The number of attention heads."""
    hidden_width: Positive = 512
    """The inner size of each feed-forward layer."""
    dropout: Fraction = 0.1
    """Dropout on the embeddings, and spatial dropout on each block's outputs."""
    gated: bool = True
    """Use SwiGLU in the feed-forward layers, in place of GELU."""
    first_values: bool = True
    """Use a value residual: each block adds the first block's attention values to its own."""
    guided: bool = True
    """Add an attention bias from the n-gram counts. It needs `least_counts`."""
    matching: bool = True
    """Look ahead with Sinkhorn normalisation, to avoid a choice that leaves another word without a neighbour. It needs
    `least_counts`."""

    @model_validator(mode="after")
    def _heads_divide_the_width(self) -> Self:
        if self.width % self.heads:
            raise ValueError("'width' must be a multiple of 'heads'")
        return self

    @model_validator(mode="after")
    def _counts_include_trigrams(self) -> Self:
        if len(self.least_counts) == 1:
            raise ValueError("'least_counts' needs at least 2 items, for bigrams and trigrams, or none")
        return self


class ReorderTraining(TrainingSettings):
    """The shared training settings, and a reorderer's sampling, augmentation and auxiliary loss."""

    batch_size: Positive = 2048
    """The number of words in a batch."""
    optimizer: Literal["adamw", "muon", "sgd", "nt-asgd"] = "muon"
    """The optimiser. `muon` is Muon for the transformer's matrices, with AdamW for the rest."""
    muon_learning_rate: Annotated[float, Field(gt=0)] = 0.003
    """The peak learning rate of the matrices that Muon trains."""
    weight_decay: Annotated[float, Field(ge=0)] = 0.05
    """The strength of weight decay."""
    clip: Annotated[float, Field(gt=0)] = 1.0
    """The largest gradient norm (gradient clipping)."""
    common_only: bool = False
    """Train and validate only on common sentences, as `[sentences]` defines them."""
    uncommon: Annotated[float, Field(gt=0, le=1)] = 1.0
    """The fraction of the sentences that are not common which each epoch samples."""
    as_typed: Probability = 0.4
    """The fraction of sentences that keep their capitals and punctuation."""
    word_dropout: Fraction = 0.03
    """The fraction of words that are treated as unknown."""
    cropping: Fraction = 0.1
    """The fraction of batches whose sentences are cut to a random span."""
    anchoring: Annotated[float, Field(ge=0, le=10)] = 0.5
    """The scale of the co-occurrence vectors that word embeddings start from, and that weight decay draws them back
    to. With 0 the embeddings start at random."""
    neighbour_loss: Probability = 0.15
    """The weight of an auxiliary loss, for predicting each word's two neighbours. Above 0 it needs
    `model.least_counts`."""


class Decoding(Settings):
    """How the best order is searched for."""

    beam: Annotated[int, Field(gt=0, le=MAX_BEAM)] = 8
    """The width of the beam search. 1 is greedy decoding."""
    margin: Annotated[float, Field(gt=0)] | None = None
    """Threshold pruning: drop a hypothesis whose log probability falls this far behind the best one's. A smaller margin
    is faster. Without one, the whole beam is kept."""
    choice: Literal["likeliest", "expected-score"] = "expected-score"
    """Which order in the beam is returned: the `likeliest`, or the one with the best `expected-score` (minimum Bayes
    risk decoding)."""


class SentenceEvaluation(Evaluation):
    """An evaluation that shuffles sentences and scores how well they are restored."""

    kind: Literal["typed", "common", "unknown", "long"] = "typed"
    """`typed` keeps capitals and punctuation, and scores at most 3,000 sentences of the test split. The others are in
    lower case without punctuation: `common` sentences (10,000), those with an `unknown` word (3,000), and those that
    are `long`, past `sentences.common_length` (500)."""


class ReorderConfig(Recipe):
    """A recipe with `family = "reorder"`."""

    sentences: SentenceSettings = SentenceSettings()
    """How text is cut into sentences."""
    split: SentenceSplit = SentenceSplit()
    """The fractions of sentences that are held out."""
    model: PointerNetworkSettings = PointerNetworkSettings()
    """The network. With its n-gram counts it must have fewer than 20 million parameters."""
    training: ReorderTraining = ReorderTraining()
    """How the network is trained."""
    decoding: Decoding = Decoding()
    """How the trained model searches for the best order."""
    storage: Storage = "float16"
    """The precision of the saved weights."""
    evaluations: dict[Name, SentenceEvaluation] = {}  # type: ignore[assignment]
    """What is measured after training, by name."""

    def source_keys(self, name: str) -> set[str]:
        return DOCUMENT_KEYS | {"split"}

    def evaluation_keys(self, evaluation: Evaluation) -> set[str]:
        return DOCUMENT_KEYS

    def ignored(self) -> dict[str, str]:
        return super().ignored() | {"parent": "family"}

    @model_validator(mode="after")
    def _from_scratch(self) -> Self:
        if self.parent is not None:
            raise ValueError("a reorderer is trained from scratch, so it has no 'parent'")
        return self

    @model_validator(mode="after")
    def _counts_where_they_are_used(self) -> Self:
        if (self.model.guided or self.model.matching or self.training.neighbour_loss) and not self.model.least_counts:
            raise ValueError(
                "'model.guided', 'model.matching' and 'training.neighbour_loss' need 'model.least_counts'. "
                "Without counts, set them to false, false and 0"
            )
        return self
