"""The recipe that fine-tunes a model on a user's rows, and what the run says at its end."""

import importlib.util
import itertools
import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, nullcontext
from copy import deepcopy
from pathlib import Path
from typing import Any

from zoo.artifacts import catalogue
from zoo.artifacts.card_metadata import title
from zoo.artifacts.cards import cell, study_values
from zoo.artifacts.manifest import Manifest
from zoo.data.documents import read_documents
from zoo.data.fetch import fetch
from zoo.data.frames import TEST_ROWS, Frame, as_table
from zoo.data.labels import find_columns
from zoo.data.languages import UNDETERMINED, main_languages
from zoo.errors import ZooError
from zoo.files import last_name
from zoo.progress import is_first_process, report
from zoo.recipe import HubModel, Recipe
from zoo.registry import REGISTRY, Finetuning, ModelType, model_type
from zoo.workflows.evaluate import file_source
from zoo.workflows.load import Reference, locate, resolve
from zoo.workflows.recipes import build_recipe

LANGUAGE_ROWS, LANGUAGE_CHARACTERS, SHOWN_LABELS = 20_000, 500, 30


def finetune_recipe(
    reference: Reference,
    file: Path,
    out: Path,
    text_column: str | None,
    label_columns: list[str] | None,
    test: str | Path | None,
    encoding: str | None,
    overrides: Mapping[str, Any],
    multi_label: bool | None = None,
) -> Recipe:
    """With `label_columns` None they are looked for in the file."""
    parent = _parent(reference)
    if not file.is_dir():
        text_column, label_columns = find_columns(
            file, file_source(file, text_column, label_columns, encoding), label_columns != [], guess=False
        )

    def source(path: str | Path) -> dict[str, Any]:
        return file_source(path, text_column, label_columns, encoding).model_dump(exclude_defaults=True)

    values: dict[str, Any] = {
        "name": re.sub(r"[^A-Za-z0-9._-]+", "-", last_name(out)).strip("-._")[:96] or "finetuned",
        "data": {"rows": source(file)},
        "evaluations": {"test": {"title": "Test file", "data": source(test)} if test else {"title": "Held-out rows"}},
    }
    if label_columns:
        report(f"Text from the column {text_column!r}, labels from {', '.join(map(repr, label_columns))}")
    if isinstance(parent, HubModel):
        name = parent.repository
        route = _route(model_type({"family": "encoder"}), name, file, label_columns, multi_label)
        stated = re.sub(r"[^a-z0-9.]+", "-", parent.license.lower()).strip("-.")[:96]
        values |= {"language": UNDETERMINED, "license": stated or "other", "encoder": parent.model_dump()}
    else:
        route, name = _route(parent.model_type, parent.name, file, label_columns, multi_label), parent.name
        values |= {
            "language": parent.languages if len(parent.languages) == 1 else UNDETERMINED,
            "license": parent.license,
            "parent": str(reference) if isinstance(reference, str) else str(reference.absolute()),
            **_companions(route, parent),
            **{key: parent.settings[key] for key in route.inherited if key in parent.settings},
        }
    values |= {"split": {}, **deepcopy(dict(route.settings))}
    if multi_label is not None:
        values["multi_label"] = multi_label
    if test:
        values["split"]["test"] = 0.0
        # Listed with the data too, so that a row which is in both files is left out of training.
        values["data"]["test"] = source(test) | {"split": "test"}
    limits = ["The metrics hold for text like its own data, and the weights can reveal parts of that data."]
    values["card"] = {"summary": route.summary.format(parent=name), "example": route.example, "limits": limits}
    recipe = build_recipe(values, overrides, "The fine-tuning settings")
    return recipe if "language" in overrides else _with_language_of_rows(recipe)


@contextmanager
def training_files(
    rows: Path | Frame,
    test: Path | Frame | None,
    text_column: str | None,
    label_columns: list[str] | None,
    encoding: str | None,
) -> Iterator[tuple[Path, str | None, list[str] | None, Path | None]]:
    """The rows as a file, with its text column and its label columns, and the test rows as another.

    Of a data frame, only those columns are pinned. So it still resumes and verifies once it has gained another.
    """
    if isinstance(rows, Frame) or (isinstance(test, Frame) and not rows.is_dir()):
        with as_table(rows, text_column, label_columns) as file:
            source = file_source(file, text_column, label_columns, encoding)
            text_column, label_columns = find_columns(file, source, label_columns != [], guess=False)
    with (
        as_table(rows, text_column, label_columns) as file,
        as_table(test, text_column, label_columns, TEST_ROWS) if test else nullcontext() as test_file,
    ):
        yield file, text_column, label_columns, test_file


def report_results(folder: Path) -> None:
    """Tell of the held-out scores beside the baselines', any label that is missed or untested, and the licence."""
    if not is_first_process():
        return
    artifact = resolve(folder)
    results, lines = artifact.results(), []
    baselines = list(dict.fromkeys(study.system for study in results.studies if study.baseline))
    for name in results.evaluations:
        if not (metrics := [metric for metric in results.metrics if metric.evaluation == name]):
            continue
        others = [study_values(results, baselines, name, metric.name) for metric in metrics]
        rows = [[f"{title(results, name)} ({metrics[0].count:,})", *(each.name.replace("_", " ") for each in metrics)]]
        rows.append(["this model", *(cell(metric.value) for metric in metrics)])
        rows += [[system, *(cell(each[at]) for each in others)] for at, system in enumerate(baselines)]
        widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
        lines += ["  ".join(map(str.ljust, row, widths)).rstrip() for row in rows]
    # Such a table lists labels that need the user's attention, and its title says why.
    for table in results.tables:
        if len(table.columns) == 1:
            labels = [repr(label) for (label,) in table.rows]
            more = f" and {len(labels) - SHOWN_LABELS:,} more" if len(labels) > SHOWN_LABELS else ""
            lines.append(f"{table.title.partition(': ')[0]}: {', '.join(labels[:SHOWN_LABELS])}{more}")
    lines.append(f"Licence: {artifact.manifest.license}. The terms of your own rows apply too.")
    report("\n".join(["", *lines]))


def _parent(reference: Reference) -> Manifest | HubModel:
    """A zoo model, or else someone's encoder on the Hub, pinned to its present commit."""
    place = locate(reference)
    try:
        return resolve(reference).manifest
    except ZooError:
        if not isinstance(place, tuple):
            raise
        from zoo.hub import sentence_encoders

        if not (encoder := sentence_encoders.pin(*place)):
            raise
    report(f"Using {encoder.repository} at commit {encoder.commit}")
    # This refuses what is not an encoder, before any row is read.
    sentence_encoders.fetch(encoder)
    return encoder


def _with_language_of_rows(recipe: Recipe) -> Recipe:
    documents = itertools.islice(read_documents(fetch(next(iter(recipe.data.values())))), LANGUAGE_ROWS)
    texts = [next(iter(document))[:LANGUAGE_CHARACTERS] for document in documents]
    if not (languages := main_languages(texts, recipe.languages)):
        return recipe
    report(f"The rows' language seems to be {', '.join(languages)}. If it is not, add --set language=CODE.")
    return recipe.model_copy(update={"language": languages})


def _route(
    row: ModelType, name: str, file: Path, label_columns: list[str] | None, multi_label: bool | None
) -> Finetuning:
    """How the parent's row in the registry says that it is fine-tuned on such a file."""
    if not (row.with_labels or row.without_labels):
        raise ZooError(
            f"{name} cannot be fine-tuned further. Fine-tuning starts from a language model, an encoder, "
            "toxicity-en or toxicity-multilingual."
        )
    if label_columns:
        if row.with_labels is None:
            raise ZooError(f"{name} learns from text alone. Leave the labels of {file} out with --no-labels.")
        return row.with_labels
    if row.without_labels is None:
        raise ZooError(f"Fine-tuning {name} needs labels. Name their column of {file} with --label-column.")
    if multi_label is not None:
        raise ZooError(f"{file} has no labels to read as single or multiple. Name their column with --label-column.")
    report(
        f"No labels, so the {row.task.replace('-', ' ')} alone is adapted. "
        "For a classifier, name them with --label-column."
    )
    return row.without_labels


def _companions(route: Finetuning, parent: Manifest) -> dict[str, Any]:
    """The recipe's sections that name a second parent: a catalogue model of the first one's language and licence."""
    sections = {}
    for section, task in route.companions.items():
        # A model under other terms would make the result's licence wrong.
        wanted = task, parent.languages, parent.license
        models = [entry.info for entry in catalogue.newest().values()]
        if not (matching := [each for each in models if (each.task, each.languages, each.license) == wanted]):
            continue
        package = next(row.model for row in REGISTRY if row.task == task).partition(".")[0]
        if importlib.util.find_spec(package):
            sections[section] = {"parent": f"{matching[-1].name}@{matching[-1].version}"}
        else:
            report(f"{task.replace('-', ' ').capitalize()} are left out: they need {package}, which is not installed.")
    return sections
