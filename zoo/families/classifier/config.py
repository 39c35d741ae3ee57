"""The recipe keys that classifiers share, and what their manifests record of training."""

from typing import Annotated, Any, ClassVar, Literal, Self

from pydantic import Field, model_validator

from zoo.artifacts.weights import Storage
from zoo.recipe import Evaluation, Recipe
from zoo.settings import Fraction, Name, Settings, merged, parse
from zoo.source import CLEANING_KEYS, TABLE_KEYS, SplitSettings
from zoo.training.config import Positive, TrainingSettings

# A model keeps nothing that fewer distinct rows have.
MIN_SHARED_ROWS = 3
# A row is one text, so a source's keys for documents and blank paragraphs do not apply.
ROW_KEYS = (
    TABLE_KEYS | (CLEANING_KEYS - {"keep_blank"}) | {"labels", "label", "label_file", "label_map", "any_of", "sample"}
)
# In a head's `taught`, this stands for the tokenizer's own words, each as a text.
VOCABULARY = "vocabulary"
SourceWeights = Annotated[dict[Name, Annotated[float, Field(gt=0)]], Field(min_length=1)]


class RowSplit(SplitSettings):
    validation: Annotated[float, Field(gt=0, lt=0.5)] = 0.12
    """The fraction of each label's rows that is held out to choose weights, calibration and thresholds."""
    test: Annotated[float, Field(ge=0, lt=0.5)] = 0.15
    """The fraction of each label's rows that is held out to measure the finished model."""


class LabelEvaluation(Evaluation):
    kind: Literal["labels", "groups", "categories", "spans", "harmless"] = "labels"
    """`labels` measures all rows together. With `groups`, the headline is the mean AUC over the values of the source's
    first `groups` column. `categories` gives the AUC of each category whose column is among the source's `groups`.
    `spans` gives the character F1 of `explain`; the source's `labels` column lists the offsets of marked characters.
    `harmless` gives only the false positive rate, for a source that holds nothing to find."""


class ClassifierConfig(Recipe):
    # Saved artifacts record their figures on this many rows, so it never changes for an architecture.
    quick_rows: ClassVar[int] = 200

    multi_label: bool | None = None
    """Whether a cell can hold several labels. Without this key, the file must show which it is."""
    split: RowSplit = RowSplit()
    """The stratified split. Copies of a text always stay on one side, so `deduplicate` is refused."""
    storage: Storage = "float16"
    """The type in which weights are saved: `float16`, `int8` or `float32`."""
    evaluations: dict[Name, LabelEvaluation] = {}  # type: ignore[assignment]
    """The test sets that the card reports."""

    def source_keys(self, name: str) -> set[str]:
        source = self.data[name]
        keys = self.evaluation_keys(None) if source.split == "test" else ROW_KEYS
        if source.label is not None:
            keys = keys - {"labels", "label_file", "label_map"}
        elif source.label_file:
            keys = keys - {"labels"}
        return (keys - {"format"} if source.format == "vectors" else keys) | {"split"}

    def evaluation_keys(self, evaluation: Evaluation | None) -> set[str]:
        return ROW_KEYS | {"groups"}

    def ignored(self) -> dict[str, str]:
        # Copies of a text always stay, all on one side.
        return super().ignored() | {"split.deduplicate": "family"}


class ProjectionSettings(Settings):
    """A score over `high` gives the teacher's `label`, and one under `low` its opposite."""

    label: str | None = None
    """The teacher's label to go by. By default it is the second of two exclusive labels, the first of a multi-label
    teacher, or else the likeliest."""
    high: Fraction = 0.9
    """A teacher's score above this gives the translation the label."""
    low: Fraction = 0.2
    """A teacher's score below this gives the translation the opposite label. Pairs in between are dropped."""
    confidence: Fraction = 0.8
    """How sure language identification must be that a translation is in its language."""

    @model_validator(mode="after")
    def _in_order(self) -> Self:
        if self.low > self.high:
            raise ValueError("'low' must not be above 'high'")
        return self


class Head(Settings):
    """The sources whose own labels a head learns, and those whose teacher's scores it learns.

    Where only one side of a source carries over, as all hate is toxic and all else need not be clean, the head takes
    just its `positive` or `negative` rows.
    """

    labelled: list[Name] = []
    """The sources whose own labels the head learns."""
    positive: list[Name] = []
    """The sources of which it learns only the positive rows."""
    negative: list[Name] = []
    """The sources of which it learns only the negative rows."""
    taught: list[Name] = []
    """The sources for which it learns the teacher's scores (distillation). `vocabulary` stands for the tokenizer's
    words, each as a text."""


class Teacher(Settings):
    parent: str
    """The classifier whose scores are distilled. Its scores are cached."""
    screened: list[Name] | None = None
    """`taught` sources that are too large to score whole. A row goes to the teacher only if it has a word that the
    teacher scores high by itself, and the other rows count as negative. Some head must be taught the `vocabulary`."""


class Projection(ProjectionSettings):
    parent: str
    """The classifier that labels the originals."""


class Swapping(Settings):
    """Each row of `sources` gets `copies`, in which a word of one of the `lists` becomes another of that list."""

    sources: list[Name]
    """The sources whose rows are copied."""
    copies: Positive
    """How many copies of each row are made. Duplicates are dropped."""
    lists: dict[Name, Annotated[list[str], Field(min_length=2)]]
    """Named lists of words. In a copy, each listed word becomes a random word of its list."""
    slots: dict[Name, Annotated[list[str], Field(min_length=1)]] | None = None
    """Named lists of phrases. A row that has `{name}` in it is a template: it is replaced by its copies, in which each
    slot is filled from its list and nothing else is swapped."""


class Calibration(Settings):
    """The validation rows on which probabilities are calibrated and thresholds are chosen."""

    sources: Annotated[list[Name], Field(min_length=1)]
    """The sources whose validation rows are used. One without labels gets such rows too, labelled by the teacher."""
    false_alarms: Annotated[float, Field(gt=0, lt=1)] | None = None
    """For two labels: raise the threshold until it flags at most this fraction of the teacher-labelled negative rows
    (the false positive rate)."""


class NgramBlend(Settings):
    min_rows: Positive = MIN_SHARED_ROWS
    """An n-gram gets a weight only if this many distinct rows have it, so that the model reveals no single row's."""
    sources: SourceWeights | Annotated[list[SourceWeights], Field(min_length=1)] | None = None
    """The only sources that the linear model learns from, each with the sample weight of its rows. It is then mixed in
    and calibrated like one more head. A list of such tables gives a regression for each, so that sets which label
    differently do not blur one another. They are merged into one, so prediction is no slower."""

    @property
    def regressions(self) -> list[dict[str, float]]:
        return [self.sources] if isinstance(self.sources, dict) else self.sources or []


class DistillationConfig(TrainingSettings):
    clip: Annotated[float, Field(gt=0)] = 1.0
    """The largest gradient norm (gradient clipping)."""
    label_smoothing: Fraction = 0.0
    """The fraction of each target that is spread over all labels."""
    joining: Fraction = 0.0
    """The fraction of rows that get a harmless text added before or after them (data augmentation)."""
    max_imbalance: Annotated[float, Field(gt=0)] | None = None
    """The most rows of the first label that an epoch reads for each other row of a source (undersampling)."""


class Studies(Settings):
    """What the card compares with. A variant is the recipe with some keys changed, trained in the same run."""

    baseline: bool = True
    """Whether to train and measure a TF-IDF baseline."""
    character_baselines: dict[str, list[Name]] | None = None
    """Further baselines by title: TF-IDF of character n-grams alone, on the listed sources, or on all for `[]`. Each
    one's penalty is chosen on validation rows."""
    variants: dict[str, dict[str, Any]] = {}
    """Ablations. Each has the keys to change for a further run, which the card compares."""


class MultiHeadConfig(ClassifierConfig):
    labels: Annotated[list[str], Field(min_length=1)] | None = None
    """The labels in order. The first means that nothing was found; by default it is the commonest."""
    folds: Annotated[int, Field(ge=1, le=50)] = 1
    """The number of stratified cross-validation folds. Each trains a network, and their predictions are averaged."""
    heads: dict[Name, Head] = {}
    """Multi-task heads, each learning from some sources; by default one learns from all. After training they are mixed
    into one, with each source weighted by its `validation_weight`. Probabilities are calibrated (Platt scaling), and
    the thresholds with the best F1 chosen, on the validation or out-of-fold rows of the first head's `labelled`
    sources, unless `calibration` names others."""
    calibration: Calibration | None = None
    """The sources on which to calibrate and to choose thresholds."""
    categories: dict[Name, str] | None = None
    """Extra outputs that say what kind of thing was found, each with its name among the teacher's labels and a source's
    `groups` columns. They are learned from those, and as absent from the first head's negative rows."""
    teacher: Teacher | None = None
    """The teacher for knowledge distillation, which heads with `taught` sources need."""
    projection: Projection | Literal[False] | None = None
    """Label projection for sources with `parallel`, as in `zoo pseudo-label`. `false` leaves them out."""
    swapping: Swapping | None = None
    """Counterfactual data augmentation: copies of rows with some words swapped."""
    blend: NgramBlend | Literal[False] | None = None
    """Blend the network with logistic regression on TF-IDF, and balance exclusive labels. `zoo finetune` does so,
    unless this is `false`."""
    training: DistillationConfig = DistillationConfig()
    """The optimizer and its schedule."""
    studies: Studies = Studies()
    """The baseline and the ablations that the card compares with."""

    @model_validator(mode="after")
    def _names_are_known(self) -> Self:
        named = [name for head in self.heads.values() for names in head.model_dump().values() for name in names]
        taught = {name for head in self.heads.values() for name in head.taught}
        screened = (self.teacher and self.teacher.screened) or []
        calibrated = self.calibration.sources if self.calibration else []
        linear = [name for names in (self.studies.character_baselines or {}).values() for name in names]
        if self.blend:
            linear += [name for sources in self.blend.regressions for name in sources]
        for name in named + screened + calibrated + linear + (self.swapping.sources if self.swapping else []):
            if name != VOCABULARY and (name not in self.data or self.data[name].split == "test"):
                raise ValueError(f"'{name}' is not one of the sources to train on")
        for name in self.training_sources():
            if self.heads and name not in named:
                raise ValueError(f"no head learns from the source '{name}'")
        if self.heads and not next(iter(self.heads.values())).labelled:
            raise ValueError("the first head needs 'labelled' sources, since the probabilities are calibrated on them")
        if any(head.taught for head in self.heads.values()) and self.teacher is None:
            raise ValueError("a head with 'taught' sources needs a 'teacher'")
        if screened and not {VOCABULARY, *screened} <= taught:
            raise ValueError("'teacher.screened' needs its sources, and 'vocabulary', among some head's 'taught'")
        for name in calibrated:
            if name == VOCABULARY or (self.data[name].labels == [] and name not in taught):
                raise ValueError(f"'calibration' cannot use '{name}': give a source that is labelled or taught")
        if any(source.parallel for source in self.data.values()) and self.projection is None:
            raise ValueError("a source with 'parallel' needs a 'projection'")
        return self

    def source_keys(self, name: str) -> set[str]:
        source = self.data[name]
        if source.parallel:
            return TABLE_KEYS | {"parallel", "weight"}
        if source.split == "test":
            return super().source_keys(name)
        return super().source_keys(name) | {"weight", "validation_weight"} | ({"groups"} if self.categories else set())

    def ignored(self) -> dict[str, str]:
        idle = {}
        # A variant may use what the recipe itself does not.
        if not self.studies.variants:
            if not any(head.taught for head in self.heads.values()):
                idle["teacher"] = "heads"
            if self.projection and not any(source.parallel for source in self.data.values()):
                idle["projection"] = "family"
        return super().ignored() | idle

    def training_sources(self) -> list[str]:
        return [name for name, source in self.data.items() if source.split != "test" and source.format != "vectors"]

    def variant(self, name: str) -> Self:
        changes = self.studies.variants[name]
        return parse(type(self), merged(self.identity(), changes), f"The variant '{name}'")


class WordSplitting(Settings):
    """The language by whose rules a linear model finds its n-grams, and its vectors' words. None is the legacy way."""

    ngrams: str | None
    """The language of the word and character n-grams."""
    vectors: str | None
    """The language by which the word vectors were split."""


class Blend(Settings):
    """Logits are `network` times the network's, plus `linear` times the linear model's, plus `bias`."""

    network: float
    """The weight of the network's logits."""
    linear: float
    """The weight of the linear model's logits."""
    bias: list[float]
    """What is added to each label's logit."""
    thresholds: list[float]
    """Each label's threshold. Multi-class models have none."""


class NgramMetadata(Settings):
    """The linear model whose logits a windowed classifier adds to its network's."""

    splitting: WordSplitting
    """How the n-grams are found."""
    window: Annotated[int, Field(ge=100)] | None
    """The characters in each part of a long text, for a model that takes the highest part's logits."""


class WindowedMetadata(Settings):
    """What the manifest records of training. Multi-class models have no thresholds.

    A model with a `window` judges a whole text, by the mean over windows of that many tokens.
    """

    labels: Annotated[list[str], Field(min_length=1)]
    """The labels, in the order of the probabilities."""
    multi_label: bool
    """Whether several labels can apply at once."""
    thresholds: list[float]
    """Each label's threshold."""
    credits: list[dict[str, str]] = []
    """The Hub models that the card credits."""
    window: Annotated[int, Field(ge=2)] | None = None
    """The tokens in a window, for a model that takes their mean."""
    legacy_labels: bool = False
    """Set by migration, for a model whose rows were read by the rules before release 0.5."""
    ngrams: NgramMetadata | None = None
    """The linear model that is blended in, if there is one."""
    languages: list[str] = []
    """The languages outside which the model gives no verdict. With none, it judges every text."""
    categories: list[str] = []
    """The names of the extra outputs, whose logits come after the labels'."""

    @model_validator(mode="after")
    def _one_for_each_label(self) -> Self:
        expected = len(self.labels) if self.multi_label or len(self.labels) == 2 else 0
        if len(self.thresholds) != expected or not self.outputs:
            raise ValueError("'thresholds' do not fit 'labels'")
        return self

    @property
    def outputs(self) -> int:
        """Of exclusive labels the first has no output: its logit is 0."""
        return len(self.labels) if self.multi_label else len(self.labels) - 1

    @property
    def logits(self) -> int:
        """The width of the network's last layer."""
        return self.outputs + len(self.categories)
