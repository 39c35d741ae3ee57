"""Small NLP models that load in one line. Each function imports what it needs when called."""

import importlib
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, overload

from zoo.artifacts.catalogue import ModelInfo
from zoo.errors import ZooError, expected_failures

# Each of these types is imported from its module when it is first asked for, since some need torch.
_LAZY_TYPES = {
    "Alternative": "zoo.families.reorder.model",
    "Classifier": "zoo.families.classifier.model",
    "Explanation": "zoo.families.classifier.model",
    "Comparison": "zoo.workflows.compare",
    "Difference": "zoo.workflows.compare",
    "LanguageModel": "zoo.families.language_model.model",
    "Mention": "zoo.data.coreference.document",
    "Prediction": "zoo.families.classifier.model",
    "Published": "zoo.workflows.publish",
    "Reorderer": "zoo.families.reorder.model",
    "Resolver": "zoo.families.coref.model",
    "SentenceEncoder": "zoo.families.encoder.model",
    "Span": "zoo.families.classifier.explanation",
    "Verification": "zoo.workflows.verify",
}

if TYPE_CHECKING:
    import numpy as np
    from gensim.models import KeyedVectors

    from zoo.data.coreference.document import Mention
    from zoo.families.classifier.explanation import Span
    from zoo.families.classifier.model import Classifier, Explanation, Prediction
    from zoo.families.coref.model import Resolver
    from zoo.families.encoder.model import SentenceEncoder
    from zoo.families.language_model.model import LanguageModel
    from zoo.families.reorder.model import Alternative, Reorderer
    from zoo.workflows.compare import Comparison, Difference
    from zoo.workflows.publish import Published
    from zoo.workflows.verify import Verification
else:
    # Hidden from type checkers, which would otherwise accept any misspelt name.
    def __getattr__(name: str) -> object:
        if name == "sklearn":
            return importlib.import_module("zoo.sklearn")
        if name not in _LAZY_TYPES:
            raise AttributeError(f"module 'zoo' has no attribute '{name}'")
        return getattr(importlib.import_module(_LAZY_TYPES[name]), name)

    def __dir__() -> list[str]:
        return sorted({*globals(), *_LAZY_TYPES})


# Importing a subpackage binds its name here, once. This one goes first, so that the function `export` keeps the name.
importlib.import_module("zoo.export")

__version__ = "0.5.0"
__all__ = [
    "Alternative",
    "Classifier",
    "Comparison",
    "Difference",
    "Explanation",
    "LanguageModel",
    "Mention",
    "ModelInfo",
    "Prediction",
    "Published",
    "Reorderer",
    "Resolver",
    "SentenceEncoder",
    "Span",
    "Verification",
    "ZooError",
    "compare",
    "download",
    "evaluate",
    "export",
    "finetune",
    "info",
    "list_models",
    "load",
    "load_onnx",
    "pseudo_label",
    "publish",
    "sentence_vectors",
    "train",
    "verify",
]


def list_models(task: str | None = None, language: str | None = None) -> list[ModelInfo]:
    """The newest version of each model in the catalogue. Needs no network."""
    from zoo.artifacts.catalogue import newest

    return [
        entry.info
        for entry in newest().values()
        if (task is None or task.lower() == entry.info.task)
        and (language is None or language.lower() in entry.info.languages)
    ]


@expected_failures()
def info(ref: str | Path) -> ModelInfo:
    """A model's name, version, task, languages, licence, size and metrics."""
    from zoo.workflows.runnable import info

    return info(ref)


# A name in the catalogue tells an editor which class it loads. What a folder or a repository holds is not known.
@overload
def load(
    ref: Literal[
        "awd-lstm-ar",
        "awd-lstm-de",
        "awd-lstm-en",
        "awd-lstm-es",
        "awd-lstm-id",
        "awd-lstm-ko",
        "awd-lstm-ml",
        "awd-lstm-ms",
        "awd-lstm-mt",
        "awd-lstm-sk",
        "awd-lstm-ta",
        "awd-lstm-th",
        "awd-lstm-vi",
        "awd-lstm-zh",
    ],
    device: str | None = None,
) -> "LanguageModel": ...
@overload
def load(
    ref: Literal["encoder-multilingual"], device: str | None = None, *, precision: str = "float32"
) -> "SentenceEncoder": ...
@overload
def load(ref: Literal["malay2vec"], device: str | None = None) -> "KeyedVectors": ...
@overload
def load(ref: Literal["toxicity-en", "toxicity-ms-id"], device: str | None = None) -> "Classifier": ...
@overload
def load(
    ref: Literal["toxicity-en-bert", "toxicity-multilingual"], device: str | None = None, *, precision: str = "float32"
) -> "Classifier": ...
@overload
def load(ref: Literal["reorder-en"], device: str | None = None, **options: Any) -> "Reorderer": ...
@overload
def load(
    ref: Literal["coref-en", "coref-rules"],
    device: str | None = None,
    *,
    rule: str | None = None,
    scheme: str | None = None,
) -> "Resolver": ...
@overload
def load(ref: str | Path, device: str | None = None, **options: Any) -> Any: ...
@expected_failures()
def load(ref: str | Path, device: str | None = None, **options: Any) -> Any:
    """Load "name", "name@1.0.0", "owner/repo", "owner/repo@1.0.0" or a folder, with every file checked."""
    from zoo.workflows.load import open_model, resolve

    return open_model(resolve(ref, to_load=True), device, **options).model


@expected_failures()
def load_onnx(folder: str | Path) -> Any:
    """Load what `zoo export --format onnx` wrote. It has the methods of the model, and does not import torch."""
    from zoo.export.onnx_folder import open_export
    from zoo.workflows.runnable import Runnable

    return Runnable(open_export(Path(folder).expanduser())).load()


@expected_failures()
def download(ref: str | Path, to: str | Path | None = None) -> Path:
    """The model's checked folder; with `to`, a complete copy that loads offline anywhere."""
    from zoo.workflows.load import download

    return download(ref, to)


@expected_failures()
def train(
    recipe: str | Path,
    out: str | Path | None = None,
    *,
    set: Mapping[str, Any] | None = None,
    device: str | None = None,
) -> Path:
    """Train a recipe, or resume it, and return the artifact's folder. `set` maps dotted keys to values."""
    from zoo.workflows.recipes import read_recipe
    from zoo.workflows.train import train

    config = read_recipe(recipe, set, device)
    return train(config, Path(out or Path("runs", config.name)).expanduser(), device)


@expected_failures()
def finetune(
    ref: str | Path,
    file: str | Path | Iterable[Any],
    out: str | Path,
    *,
    text_column: str | None = None,
    label_column: str | list[str] | None = None,
    multi_label: bool | None = None,
    test: str | Path | Iterable[Any] | None = None,
    encoding: str | None = None,
    set: Mapping[str, Any] | None = None,
    device: str | None = None,
) -> Path:
    """Make a classifier from labelled rows; with no labels, adapt a language model to the text.

    `ref` is "encoder-multilingual", the "owner/repo" of an encoder on the Hub, a language model or a toxicity model.
    `file` and `test` are each a file, a DataFrame or (text, label) pairs.
    `label_column=[]` ignores any labels. Without a `test` file, part of `file` is held out for the card.
    `multi_label` says whether a cell can hold several labels, where the file does not show it.
    """
    from zoo.data.frames import column_names, read_rows
    from zoo.workflows.finetune import finetune_recipe, report_results, training_files
    from zoo.workflows.train import train

    folder, columns = Path(out).expanduser(), column_names(text_column, label_column)
    held_out = None if test is None else read_rows(test, "test ")
    with training_files(read_rows(file), held_out, *columns, encoding) as (rows, text, labels, test_rows):
        recipe = finetune_recipe(ref, rows, folder, text, labels, test_rows, encoding, set or {}, multi_label)
        report_results(train(recipe, folder, device))
    return folder


@expected_failures()
def evaluate(
    ref: str | Path,
    file: str | Path | Iterable[Any],
    *,
    text_column: str | None = None,
    label_column: str | list[str] | None = None,
    encoding: str | None = None,
    device: str | None = None,
) -> dict[str, float]:
    """Measure a model on your own file, DataFrame or (text, label) pairs."""
    from zoo.data.frames import as_table, column_names, read_rows
    from zoo.workflows.evaluate import evaluate

    columns = column_names(text_column, label_column)
    with as_table(read_rows(file), *columns) as rows:
        metrics = evaluate(ref, rows, *columns, encoding, device).metrics
    return {name: metric.value for name, metric in metrics.items()}


@expected_failures()
def compare(
    *refs: str | Path,
    on: str | Path | Iterable[Any],
    text_column: str | None = None,
    label_column: str | list[str] | None = None,
    encoding: str | None = None,
    device: str | None = None,
) -> "Comparison":
    """Measure models `on` the same file, DataFrame or pairs, and find how each differs from the first."""
    from zoo.data.frames import as_table, column_names, read_rows
    from zoo.workflows.compare import compare

    columns = column_names(text_column, label_column)
    with as_table(read_rows(on), *columns) as rows:
        return compare(refs, rows, *columns, encoding, device)


@expected_failures()
def pseudo_label(
    files: str | Path | Iterable[str | Path],
    out: str | Path,
    *,
    language: str,
    original_language: str = "en",
    teacher: str | Path = "toxicity-en",
    label: str | None = None,
    high: float = 0.9,
    low: float = 0.2,
    confidence: float = 0.8,
    columns: list[str] | None = None,
    encoding: str | None = None,
    overwrite: bool = False,
    device: str | None = None,
) -> dict[str, int]:
    """Give translations the labels that `teacher` gives their originals. Returns the count of pairs at each step."""
    from zoo.workflows.pseudo_label import pseudo_label

    paths = [Path(file).expanduser() for file in ([files] if isinstance(files, str | Path) else files)]
    reading = {"parallel": [original_language.lower(), language.lower()], "columns": columns, "encoding": encoding}
    settings = {"label": label, "high": high, "low": low, "confidence": confidence}
    return pseudo_label(paths, Path(out).expanduser(), teacher, reading, settings, overwrite, device)


@expected_failures()
def export(
    ref: str | Path,
    format: str,
    out: str | Path,
    *,
    overwrite: bool = False,
    int8: bool = False,
    data: str | Path | Iterable[Any] | None = None,
) -> Path:
    """Write a model in another program's format.

    `int8` stores an ONNX graph's weights in a quarter of the space. Where that rounds them, the card's metrics are
    measured again and must hold; `data` is then what `verify` takes.
    """
    from zoo.data.frames import read_rows
    from zoo.workflows.export import export

    rows = None if data is None else read_rows(data)
    return export(ref, format, Path(out).expanduser(), overwrite, int8, rows)


@expected_failures()
def verify(
    ref: str | Path, *, quick: bool = False, data: str | Path | Iterable[Any] | None = None, device: str | None = None
) -> "Verification":
    """Measure every metric on the model's card again.

    `data` is a folder that holds any local files it was given, or else the DataFrame or pairs that it was measured on.
    """
    from zoo.data.frames import read_rows
    from zoo.workflows.verify import verify

    return verify(ref, quick, None if data is None else read_rows(data), device)


@expected_failures()
def publish(ref: str | Path, repository: str, *, public: bool = False, dry_run: bool = False) -> "Published":
    """Upload a model to the Hub and tag its version. A new repository is private unless `public`."""
    from zoo.workflows.publish import publish

    return publish(ref, repository, public, dry_run)


def sentence_vectors(
    vectors: "KeyedVectors", texts: str | Iterable[str], pooling: str = "mean", weighting: str = "equal"
) -> "np.ndarray":
    """The "mean" or "sum" of the vectors of each text's words; zeros if none has a vector.

    With `weighting="rarity"`, common words count for less (smooth inverse frequency), which is better for search.
    """
    from zoo.families.word_vectors.model import sentence_vectors

    return sentence_vectors(vectors, texts, pooling, weighting)
