"""A coreference resolver's recipe."""

from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from zoo.artifacts.weights import Storage
from zoo.recipe import Evaluation, HubModel, Recipe
from zoo.settings import Fraction, Name, Settings
from zoo.training.config import Positive, TrainingSettings

Method = Literal["rules", "features", "neural"]
Rule = Literal[
    "exact", "exact-no-pronouns", "last-token", "last-token-no-overlap", "content", "all-apart", "all-together"
]

# The keys of a source that the readers of marked mentions honour.
CHOOSING_KEYS = {"encoding", "where", "max_documents"}


class EncoderConfig(HubModel):
    """A frozen Hub transformer, whose hidden states are the BiLSTM's contextual word embeddings."""

    layers: Annotated[list[Annotated[int, Field(ge=0)]], Field(min_length=1)]
    """The layers whose hidden states are concatenated for each word. Layer 0 is the embedding layer."""


class RankerConfig(Settings):
    """The sizes of the neural ranker. The feature ranker reads `pair_width` and `nearest`."""

    vocabulary: Positive = 5000
    """The most words that get an embedding of their own. The rest share the unknown word's."""
    embedding_width: Positive = 64
    """The dimension of the word embeddings. With `vectors`, it must be theirs."""
    vectors: Name | None = None
    """The name of a source with a GloVe, word2vec or fastText file, which initialises the word embeddings."""
    width: Positive = 256
    """The hidden size of the BiLSTM's input, of the span scorer and of each mention's representation."""
    lstm_width: Positive = 128
    """The hidden size of each direction of the BiLSTM."""
    pair_width: Positive = 128
    """The hidden size of the network that scores a mention with a candidate antecedent."""
    rescorer_width: Annotated[int, Field(ge=0)] = 0
    """The hidden size of a second network, which scores the likeliest spans again. With 0 there is none."""
    mention_lstm_width: Annotated[int, Field(ge=0)] = 0
    """The hidden size of each direction of a BiLSTM over the sequence of mentions. With 0 there is none."""
    max_mention_words: Annotated[int, Field(gt=0, le=160)] = 32
    """The maximum span width: the most tokens in a mention that the model finds by itself."""
    nearest: Annotated[int, Field(gt=0, le=1000)] = 40
    """Antecedent pruning: each mention is compared with this many mentions before it, and with a few more distant ones
    that have the same words, head, name or kind of pronoun."""
    dropout: Fraction = 0.3
    """The dropout probability throughout the neural ranker."""
    clustering: Literal["entities", "links"] = "entities"
    """With `entities`, the neural ranker reads genders, names and speakers, and clusters so that no entity contradicts
    itself. With `links`, it goes by the antecedent probabilities from left to right, with no rules for English."""


class RankerTraining(TrainingSettings):
    """The shared training settings, with the defaults that suit a ranker."""

    batch_size: Positive = 1
    """The number of documents in a batch."""
    optimizer: Literal["adamw", "muon", "sgd", "nt-asgd"] = "muon"
    """The optimizer. With `muon`, Muon updates the hidden weight matrices and AdamW the rest."""
    learning_rate: Annotated[float, Field(gt=0)] = 0.003
    """The peak learning rate, for all the weights that Muon does not update."""
    muon_learning_rate: Annotated[float, Field(gt=0)] = 0.002
    """The peak learning rate of the matrices that Muon updates."""
    weight_decay: Annotated[float, Field(ge=0)] = 0.1
    """The weight decay coefficient."""
    clip: Annotated[float, Field(gt=0)] = 1.0
    """Gradient clipping: the largest norm that the gradient may have."""
    word_dropout: Fraction = 0.2
    """Word dropout: the probability that a training word is replaced by the unknown word."""
    name_swaps: Fraction = 0.0
    """Counterfactual data augmentation: the fraction of training documents whose people are given names from another
    culture."""


class DocumentSplit(Settings):
    """How documents are held out for validation."""

    validation: Annotated[float, Field(gt=0, lt=0.5)] = 0.1
    """The fraction of a scheme's documents that is held out for validation, where it has no validation source."""


class Study(Settings):
    """An ablation: the recipe trained again with one change, and measured on the same evaluations."""

    title: str
    """The study's name in the card's table."""
    schemes: list[Name] | None = None
    """The schemes to train on. The default is all of them."""
    method: Method | None = None
    """The method to use in place of the recipe's."""
    rule: Rule | None = None
    """The rule to use in place of the recipe's."""
    encoder: bool = True
    """With `false`, the study is trained without the recipe's encoder."""


class CorefEvaluation(Evaluation):
    kind: Literal["given", "raw", "default", "both", "names", "rewrite"] = "given"
    """What the resolver is given: the gold mentions (`given`), raw text under its source's scheme (`raw`), each of
    those in turn (`both`), or raw text with no scheme chosen (`default`). `names` compares raw text whose people have
    English names with the same text under other names, and `rewrite` measures the pronouns that are replaced."""


class CorefConfig(Recipe):
    """Sources are files with marked mentions, and `where.name` is a regular expression that chooses documents by name.
    A document that is in a validation or test source is never trained on."""

    parent: str | None = None
    """A resolver whose part-of-speech tagger is reused, such as `coref-rules`, for files that have no tags."""
    method: Method = "neural"
    """How mentions are linked: by a string-matching `rule` (`rules`), by a mention ranker over Boolean features
    (`features`), or by a BiLSTM mention ranker that also detects the mentions (`neural`)."""
    rule: Rule = "exact"
    """What two mentions must share to be linked, when `method` is `rules`."""
    schemes: dict[Name, list[Name]] = {}
    """Annotation schemes: for each name, the sources that mark mentions in the same way. The first scheme leads when
    none is chosen. With no schemes, all sources are taken to mark mentions alike."""
    encoder: EncoderConfig | None = None
    """A frozen Hub transformer that gives the neural ranker contextual word embeddings."""
    split: DocumentSplit = DocumentSplit()
    """How documents are held out for validation."""
    model: RankerConfig = RankerConfig()
    """The sizes of the ranker."""
    training: RankerTraining = RankerTraining()
    """How the ranker is trained."""
    storage: Storage = "float16"
    """The number type in which the weights are saved."""
    studies: list[Study] = []
    """Ablations: further runs that the card compares with this one on each of the evaluations."""
    evaluations: dict[Name, CorefEvaluation] = {}  # type: ignore[assignment]
    """The test sets, by name. Each needs `data` or `source`."""

    @model_validator(mode="after")
    def _names_are_known(self) -> Self:
        listed = [source for sources in self.schemes.values() for source in sources]
        for name in (*listed, *filter(None, [self.model.vectors])):
            if name not in self.data or listed.count(name) > 1:
                raise ValueError(f"'{name}' must be a source under 'data', and in one scheme at most")
        for name, source in self.data.items():
            if self.schemes and source.split != "test" and name not in (*listed, self.model.vectors):
                raise ValueError(f"the source '{name}' is in none of 'schemes'")
        for study in self.studies:
            if unknown := set(study.schemes or ()) - set(self.schemes):
                raise ValueError(f"a study names '{min(unknown)}', which is not one of 'schemes'")
        for name, evaluation in self.evaluations.items():
            if not (evaluation.data or evaluation.source):
                raise ValueError(f"'evaluations.{name}' needs 'data' or 'source'")
        return self

    def source_keys(self, name: str) -> set[str]:
        return {"format", "encoding"} if name == self.model.vectors else {*CHOOSING_KEYS, "split"}

    def evaluation_keys(self, evaluation: Evaluation) -> set[str]:
        return CHOOSING_KEYS

    def ignored(self) -> dict[str, str]:
        methods = {self.method, *(study.method for study in self.studies)}
        idle = [] if "rules" in methods else ["rule"]
        if "neural" not in methods:
            idle += ["encoder", "model.vectors", "model.vocabulary", "model.lstm_width", "model.max_mention_words"]
            idle += ["model.clustering", "model.rescorer_width", "model.mention_lstm_width", "training.name_swaps"]
        if not methods & {"neural", "features"}:
            idle += ["model", "training"]
        return super().ignored() | dict.fromkeys(idle, "method")

    def with_study(self, study: Study) -> Self:
        """The recipe of one ablation. Every held-out source stays, so that its documents are still never trained on."""
        changes: dict[str, object] = study.model_dump(include={"method", "rule"}, exclude_none=True)
        changes["studies"] = []
        if not study.encoder:
            changes["encoder"] = None
        if study.schemes:
            changes["schemes"] = {name: sources for name, sources in self.schemes.items() if name in study.schemes}
            changes["data"] = {
                name: source
                for name, source in self.data.items()
                if source.split in ("validation", "test") or self.scheme_of(name) in (*study.schemes, None)
            }
        return self.model_copy(update=changes)

    def scheme_of(self, source: str | None) -> str | None:
        return next((scheme for scheme, sources in self.schemes.items() if source in sources), None)


class Calibration(Settings):
    """What is tuned on a scheme's validation documents after training."""

    scheme: Name
    """The annotation scheme's name."""
    threshold: float = 0.0
    """The logit above which a span is a mention."""
    novelty: float = 0.0
    """The bias that is added to the logit of starting a new entity."""
    pronoun_novelty: float = 0.0
    """What is added to that bias for a third-person pronoun."""
    singleton_margin: float = 0.0
    """How far above the threshold a mention must be if it is linked to nothing."""
    given_novelty: float | None = None
    """The bias for a new entity where the mentions are given, so that none is false. The default is `novelty`."""

    def for_given(self) -> Self:
        return self if self.given_novelty is None else self.model_copy(update={"novelty": self.given_novelty})


class ResolverMetadata(Settings):
    """The `learned` section of a resolver's manifest."""

    schemes: list[Calibration] = []
    """Each scheme's calibration, in the order of the network's outputs."""
    credits: list[dict[str, str]] = []
    """The pretrained encoder's makers and terms, for the card."""
