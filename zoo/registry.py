"""Every kind of model, by family and architecture.

A row names its code as "module:name", and that code is imported only when it is used. So this table is quick to read,
also where torch is not installed.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from zoo.errors import ZooError, suggestion


@dataclass(frozen=True)
class RunOption:
    """An option of `zoo run`, which reaches the family's `run` as a keyword argument."""

    name: str
    kind: type[int | float | str | bool]
    help: str
    needs: tuple[str, str] | None = None
    """A recipe's key and its value, if only the models that have them take the option."""


@dataclass(frozen=True, kw_only=True)
class Finetuning:
    """What `zoo finetune` makes from a parent model and a user's file."""

    settings: Mapping[str, Any]
    """The start of the new recipe: its family, its architecture, and the defaults that differ for fine-tuning."""
    inherited: tuple[str, ...] = ()
    """Keys of the recipe that are copied from the parent's."""
    companions: Mapping[str, str] = field(default_factory=dict)
    """For a section of the recipe that can name a second parent, the task of that model."""
    summary: str = "A text classifier, fine-tuned from {parent}."
    example: str = 'print(model.labels)\nprint(model.predict("Your text"))'


@dataclass(frozen=True, kw_only=True)
class ModelType:
    """One row of the registry."""

    family: str
    architecture: str | None = None
    task: str
    """What `zoo list` shows, and filters by."""
    hub_task: str
    """The Hub's `pipeline_tag`."""
    implementation: str
    """Its `zoo.families.base.Family`."""
    config: str
    """The schema of its recipes."""
    model: str
    """The class of what `zoo.load` returns."""
    exports: Mapping[str, str] = field(default_factory=dict)
    """For each format, a function that writes a model to a path."""
    onnx_loader: str | None = None
    """A function that makes a model from an ONNX export, without importing torch."""
    run_options: tuple[RunOption, ...] = ()
    with_labels: Finetuning | None = None
    """How `zoo finetune` takes such a model as the parent, given labelled rows."""
    without_labels: Finetuning | None = None
    """The same, given text alone."""
    citations: tuple[str, ...] = ()
    """The papers behind every model of this type, for its card. A recipe's `[card]` can add more."""


AWD_LSTM = "Merity, Keskar and Socher (2017). Regularizing and Optimizing LSTM Language Models. arXiv:1708.02182."
ULMFIT = "Howard and Ruder (2018). Universal Language Model Fine-tuning for Text Classification. ACL."
SENTENCE_BERT = "Reimers and Gurevych (2019). Sentence-BERT: Sentence Embeddings using Siamese BERT-Networks. EMNLP."
POINTER_NETWORKS = "Vinyals, Fortunato and Jaitly (2015). Pointer Networks. NIPS."
EXPLAIN = RunOption("explain", bool, "add the words that decided, and any categories")

REGISTRY = (
    ModelType(
        family="language_model",
        task="language-model",
        hub_task="text-generation",
        citations=(AWD_LSTM,),
        implementation="zoo.families.language_model:LanguageModelFamily",
        config="zoo.families.language_model.config:LanguageModelConfig",
        model="zoo.families.language_model.model:LanguageModel",
        exports={"onnx": "zoo.export.graphs:write_language_model"},
        onnx_loader="zoo.export.onnx_runtime:OnnxLanguageModel",
        run_options=(
            RunOption("max_tokens", int, "the most tokens to generate"),
            RunOption("temperature", float, "0 is greedy"),
            RunOption("top_k", int, "the number of tokens to sample from, or of words to complete with"),
            RunOption("top_p", float, "the probability mass to sample from"),
            RunOption("repetition_penalty", float, "1 turns it off"),
            RunOption("seed", int, "makes sampling repeatable"),
            RunOption("complete", bool, "suggest whole words that finish the last one"),
            RunOption("rank", bool, "take the texts as candidates, and score them fairly to length"),
            RunOption("context", str, "the text before the candidates of --rank"),
        ),
        with_labels=Finetuning(
            settings={"family": "classifier"},
            companions={"vectors": "word-vectors"},
            summary="A text classifier, fine-tuned from {parent} with ULMFiT and blended with a linear model.",
        ),
        without_labels=Finetuning(
            settings={
                "family": "language_model",
                "split": {"validation": 0.05, "test": 0.05},
                "training": {"epochs": 4, "batch_size": 16, "window": 32, "learning_rate": 0.002, "warmup": 0.1},
            },
            summary="The language model {parent}, adapted to other text.",
            example="print(model.generate(seed=0))",
        ),
    ),
    ModelType(
        family="word_vectors",
        task="word-vectors",
        hub_task="feature-extraction",
        implementation="zoo.families.word_vectors:WordVectorsFamily",
        config="zoo.families.word_vectors.config:WordVectorsConfig",
        model="gensim.models:KeyedVectors",
        exports={"word2vec": "zoo.export.word2vec:write_text", "word2vec-binary": "zoo.export.word2vec:write_binary"},
        run_options=(RunOption("top_k", int, "the number of neighbours"),),
    ),
    ModelType(
        family="encoder",
        task="encoder",
        hub_task="feature-extraction",
        citations=(SENTENCE_BERT,),
        implementation="zoo.families.encoder:SentenceEncoderFamily",
        config="zoo.families.encoder.config:EncoderConfig",
        model="zoo.families.encoder.model:SentenceEncoder",
        exports={"onnx": "zoo.export.graphs:write_sentence_encoder"},
        onnx_loader="zoo.export.onnx_runtime:load_sentence_encoder",
        # Also for someone else's encoder on the Hub.
        with_labels=Finetuning(
            settings={"family": "classifier", "architecture": "probe"},
            summary="A text classifier on the sentence encoder {parent}, joined with character n-grams.",
        ),
    ),
    # A family's first row is for recipes that name no architecture.
    ModelType(
        family="classifier",
        architecture="ulmfit",
        task="classifier",
        hub_task="text-classification",
        citations=(ULMFIT, AWD_LSTM),
        implementation="zoo.families.classifier.ulmfit:UlmfitFamily",
        config="zoo.families.classifier.ulmfit.config:UlmfitConfig",
        model="zoo.families.classifier.model:Classifier",
        run_options=(EXPLAIN,),
        exports={"onnx": "zoo.export.graphs:write_ulmfit"},
        onnx_loader="zoo.export.onnx_runtime:load_ulmfit",
    ),
    ModelType(
        family="classifier",
        architecture="recurrent",
        task="classifier",
        hub_task="text-classification",
        implementation="zoo.families.classifier.recurrent:RecurrentFamily",
        config="zoo.families.classifier.recurrent.config:RecurrentConfig",
        model="zoo.families.classifier.model:Classifier",
        run_options=(EXPLAIN,),
        exports={"onnx": "zoo.export.graphs:write_recurrent"},
        onnx_loader="zoo.export.onnx_runtime:load_recurrent",
        with_labels=Finetuning(
            settings={
                "family": "classifier",
                "architecture": "recurrent",
                "blend": {},
                "training": {"epochs": 8, "batch_size": 32, "learning_rate": 0.002, "embedding_rate": 2.0},
            },
            inherited=("storage",),
        ),
    ),
    ModelType(
        family="classifier",
        architecture="encoder",
        task="classifier",
        hub_task="text-classification",
        implementation="zoo.families.classifier.encoder:EncoderFamily",
        config="zoo.families.classifier.encoder.config:EncoderClassifierConfig",
        model="zoo.families.classifier.model:Classifier",
        run_options=(EXPLAIN,),
        exports={"onnx": "zoo.export.graphs:write_transformer"},
        onnx_loader="zoo.export.onnx_runtime:load_transformer",
        with_labels=Finetuning(
            settings={
                "family": "classifier",
                "architecture": "encoder",
                "blend": {},
                "training": {"epochs": 4, "batch_size": 16},
            },
            inherited=("encoder", "storage"),
        ),
    ),
    ModelType(
        family="classifier",
        architecture="probe",
        task="classifier",
        hub_task="text-classification",
        citations=(SENTENCE_BERT,),
        implementation="zoo.families.classifier.probe:ProbeFamily",
        config="zoo.families.classifier.probe.config:ProbeConfig",
        model="zoo.families.classifier.model:Classifier",
        run_options=(EXPLAIN,),
        exports={"onnx": "zoo.export.graphs:write_probe"},
        onnx_loader="zoo.export.onnx_runtime:load_probe",
    ),
    ModelType(
        family="classifier",
        architecture="hub",
        task="classifier",
        hub_task="text-classification",
        implementation="zoo.families.classifier.hub:HubFamily",
        config="zoo.families.classifier.hub.config:HubClassifierConfig",
        model="zoo.families.classifier.model:Classifier",
        run_options=(EXPLAIN,),
        exports={"onnx": "zoo.export.graphs:write_transformer"},
        onnx_loader="zoo.export.onnx_runtime:load_transformer",
    ),
    ModelType(
        family="reorder",
        task="reorder",
        hub_task="other",
        citations=(POINTER_NETWORKS,),
        implementation="zoo.families.reorder:ReorderFamily",
        config="zoo.families.reorder.config:ReorderConfig",
        model="zoo.families.reorder.model:Reorderer",
        run_options=(RunOption("top_k", int, "the number of alternatives to show"),),
    ),
    ModelType(
        family="coref",
        task="coreference",
        hub_task="token-classification",
        implementation="zoo.families.coref:CorefFamily",
        config="zoo.families.coref.config:CorefConfig",
        model="zoo.families.coref.model:Resolver",
        run_options=(
            RunOption("rule", str, "the rule of coref-rules, such as last-token", ("method", "rules")),
            RunOption("scheme", str, "what counts as a mention, such as gum"),
            RunOption("rewrite", bool, "add the text with its pronouns replaced by names", ("method", "neural")),
        ),
    ),
)


def model_type(settings: Mapping[str, Any]) -> ModelType:
    """The row for a recipe's or a manifest's settings."""
    family, architecture = settings.get("family"), settings.get("architecture")
    if not (rows := [row for row in REGISTRY if row.family == family]):
        hint = suggestion(str(family), (row.family for row in REGISTRY))
        raise ZooError(f"This release of nlp-zoo has no family '{family}'. {hint}")
    for row in rows:
        if architecture is None or row.architecture in (architecture, None):
            return row
    hint = suggestion(str(architecture), (str(row.architecture) for row in rows))
    raise ZooError(f"This release has no {family} architecture '{architecture}'. {hint}")
