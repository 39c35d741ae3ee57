"""A language model's recipe."""

from typing import Annotated, Any, Literal, Self

from pydantic import Field, model_validator

from zoo.artifacts.weights import Storage
from zoo.data.tokenizers import TokenizerSettings
from zoo.nn.config import NetworkSettings
from zoo.recipe import Evaluation, Recipe
from zoo.settings import Name, merged
from zoo.source import DOCUMENT_KEYS, TABLE_KEYS, TRAINING_KEYS, SplitSettings
from zoo.training.config import LanguageTraining, Positive

MIN_BATCH_SIZE = 8
DEFAULT_MIN_STEPS = 400
# The schemas' defaults are for training from scratch. A recipe with a parent gets these gentler ones in their place.
FINETUNING_DEFAULTS: dict[str, dict[str, Any]] = {
    "model": {"activation_penalty": 2.0},
    "training": {
        "batch_size": 64,
        "window": 40,
        "optimizer": "adamw",
        "learning_rate": 0.005,
        "muon_learning_rate": 0.005,
        "weight_decay": 0.01,
    },
}


class LanguageModelNetwork(NetworkSettings):
    """The AWD-LSTM's sizes and regularisation, with defaults that suit a CPU."""

    hidden_width: Annotated[int, Field(gt=0, le=2**16)] = 512
    """The hidden size of each LSTM layer but the last, which has `embedding_width`."""
    activation_penalty: Annotated[float, Field(ge=0)] = 1.0
    """The weight of activation regularisation (AR). With a `parent` the default is 2."""


class Pretraining(LanguageTraining):
    """The training settings of a language model, with defaults that suit a CPU."""

    batch_size: Positive = 128
    """The number of token sequences in a batch. With a `parent` the default is 64."""
    window: Positive = 32
    """The usual length of a sequence, for truncated backpropagation through time (BPTT). With a `parent` the default
    is 40."""
    optimizer: Literal["adamw", "muon", "sgd", "nt-asgd"] = "muon"
    """The optimiser. `muon` is Muon for the LSTM's matrices, with AdamW for the rest. With a `parent` the default is
    `adamw`."""
    learning_rate: Annotated[float, Field(gt=0)] = 0.012
    """The peak learning rate. With a `parent` the default is 0.005."""
    muon_learning_rate: Annotated[float, Field(gt=0)] = 0.007
    """The peak learning rate of the matrices that Muon trains. With a `parent` the default is 0.005."""
    weight_decay: Annotated[float, Field(ge=0)] = 0.05
    """The strength of weight decay. With a `parent` the default is 0.01."""
    min_steps: Positive | None = None
    """On a small text the batch is halved, to no fewer than 8 sequences, until the run has this many steps. It is 400
    in a recipe that gives neither `batch_size` nor `parent`."""

    def ignored(self) -> dict[str, str]:
        keys = super().ignored()
        # The recipe.toml of a finished run lists every setting, so this default must pass as idle too.
        if self.muon_learning_rate == FINETUNING_DEFAULTS["training"]["muon_learning_rate"]:
            keys.pop("muon_learning_rate", None)
        return keys

    def fitted(self, tokens: float, processes: int) -> Self:
        """These settings, with the batch halved until epochs of so many `tokens` give `min_steps`."""
        batch_size = self.batch_size
        while (
            self.epochs * tokens < (self.min_steps or 0) * batch_size * self.window
            and batch_size >= 2 * MIN_BATCH_SIZE
            and batch_size % (2 * processes * self.accumulation) == 0
        ):
            batch_size //= 2
        return self.model_copy(update={"batch_size": batch_size})


class LanguageEvaluation(Evaluation):
    """An evaluation of a language model."""

    kind: Literal["text", "pairs", "completion", "ranking"] = "text"
    """`text` measures perplexity and, unless the tokenizer has unknown words, bits per byte. `pairs` measures accuracy
    on minimal pairs, in two `columns`: a grammatical sentence, then its ungrammatical twin. `completion` measures the
    keystrokes that three suggestions save on 50 of the texts, beside word frequencies. `ranking` measures how often
    `rank` prefers a text to its copy with a word dropped, substituted or doubled."""

    @model_validator(mode="after")
    def _pairs_have_two_columns(self) -> Self:
        if self.kind == "pairs" and (self.data is None or len(self.data.columns or []) != 2):
            raise ValueError("'pairs' needs data with two 'columns': the grammatical sentence, then the other")
        return self


class LanguageModelConfig(Recipe):
    """A recipe with `family = "language_model"`."""

    split: SplitSettings = SplitSettings()
    """The fractions of documents that are held out."""
    tokenizer: TokenizerSettings = TokenizerSettings()
    """The tokenizer to train. With a `parent`, the parent's is used."""
    model: LanguageModelNetwork = LanguageModelNetwork()
    """The AWD-LSTM. With a `parent`, the sizes are the parent's."""
    training: Pretraining = Pretraining()
    """How the network is trained."""
    storage: Storage = "float16"
    """The precision of the saved weights."""
    baseline_order: Annotated[int, Field(ge=0, le=8)] = 5
    """The order of the Kneser-Ney n-gram baseline on the card. With 0, or over 50 million tokens, there is none."""
    evaluations: dict[Name, LanguageEvaluation] = {}  # type: ignore[assignment]
    """What is measured after training, by name."""

    @model_validator(mode="before")
    @classmethod
    def _defaults_that_depend_on_other_keys(cls, values: Any) -> Any:
        if not isinstance(values, dict):
            return values
        if values.get("parent"):
            return merged(FINETUNING_DEFAULTS, values)
        training = values.get("training", {})
        if isinstance(training, dict) and "batch_size" not in training:
            return merged({"training": {"min_steps": DEFAULT_MIN_STEPS}}, values)
        return values

    def source_keys(self, name: str) -> set[str]:
        return DOCUMENT_KEYS | TRAINING_KEYS

    def evaluation_keys(self, evaluation: Evaluation) -> set[str]:
        return TABLE_KEYS if evaluation.kind == "pairs" else DOCUMENT_KEYS

    def ignored(self) -> dict[str, str]:
        if not self.parent:
            return super().ignored()
        inherited = ["tokenizer", "model.embedding_width", "model.hidden_width", "model.layers", "baseline_order"]
        return super().ignored() | dict.fromkeys(inherited, "parent")
