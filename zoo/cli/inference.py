"""Commands for using a model."""

import gc
import inspect
import sys
from collections import defaultdict
from collections.abc import Callable
from dataclasses import asdict
from pathlib import Path
from typing import Annotated

import typer

import zoo
from zoo.artifacts.catalogue import shown_languages
from zoo.cli.common import (
    Device,
    Encoding,
    Json,
    LabelColumns,
    Overwrite,
    Reference,
    TextColumn,
    print_json,
    print_table,
)
from zoo.errors import ZooError
from zoo.progress import report
from zoo.registry import REGISTRY
from zoo.texts import printable

commands = typer.Typer()
EXPORT_FORMATS = sorted({name for row in REGISTRY for name in row.exports})
OBJECTS_BETWEEN_COLLECTIONS = 100_000
FORMAT_ENDINGS = {".conll": "conll", ".html": "html", ".htm": "html"}


@commands.command("list")
def list_models(
    task: Annotated[str | None, typer.Option(help="Only this task, such as language-model.")] = None,
    language: Annotated[str | None, typer.Option(help="Only this language code, such as ms.")] = None,
    json: Json = False,
) -> None:
    """List the zoo's models. Each has a licence of its own."""
    models = zoo.list_models(task, language)
    if not models:
        report(_filter_hint(task, language))
    if json:
        return print_json([asdict(model) for model in models])
    print_table(
        ["name", "version", "task", "language", "MB", "licence", "headline"],
        (
            [
                *(model.name, model.version, model.task, shown_languages(model.languages, ",")),
                *(f"{model.size / 1e6:.1f}", model.license),
                next((f"{name} {value:.3f}" for name, value in model.metrics.items()), ""),
            ]
            for model in models
        ),
    )


def _filter_hint(task: str | None, language: str | None) -> str:
    models = zoo.list_models()
    hint = "No model matches."
    if task:
        hint += f" The tasks: {', '.join(sorted({model.task for model in models}))}."
        if named := sorted({model.task for model in models if task.lower() in model.name}):
            hint += f" For models called '{task}', give --task {named[0]}."
    if language:
        codes = sorted({code for model in models for code in model.languages})
        hint += f" Languages go by their codes, such as ms for Malay: {', '.join(codes)}."
    return hint


@commands.command()
def info(ref: Reference, json: Json = False) -> None:
    """Show a model's facts and metrics."""
    facts = asdict(zoo.info(ref))
    if json:
        return print_json(facts)
    metrics = facts.pop("metrics")
    facts |= {
        "languages": ", ".join(facts["languages"]),
        "parameters": f"{facts['parameters']:,}",
        "size": f"{facts['size'] / 1e6:.1f} MB",
    }
    first, *rest = (facts | metrics).items()
    print_table(first, rest)


@commands.command()
def download(
    ref: Reference,
    to: Annotated[Path | None, typer.Option(help="Make a complete copy here, which loads offline anywhere.")] = None,
) -> None:
    """Fetch and check a model, and print its folder."""
    print(zoo.download(ref, to))


def _with_run_options(command: Callable[..., None]) -> Callable[..., None]:
    """Show Typer one option for each in the registry's `run_options`, in place of the command's `**options`."""
    types: dict[str, type] = {}
    helps: dict[str, dict[str, str]] = defaultdict(dict)
    for row in REGISTRY:
        for option in row.run_options:
            types[option.name] = option.kind
            helps[option.name][row.task] = f"{row.task}: {option.help}."
    signature = inspect.signature(command)
    *parameters, _ = signature.parameters.values()
    for name, kind in types.items():
        annotation = Annotated[kind | None, typer.Option(help=" ".join(helps[name].values()))]  # type: ignore[valid-type]
        parameters.append(inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=annotation))
    command.__signature__ = signature.replace(parameters=parameters)  # type: ignore[attr-defined]
    return command


@commands.command()
@_with_run_options
def run(
    ref: Reference,
    texts: Annotated[list[str] | None, typer.Argument(help="With none, --input or standard input is read.")] = None,
    input: Annotated[str | None, typer.Option(help="CSV, TSV, xlsx, JSON lines, Parquet, or a text a line.")] = None,
    column: TextColumn = None,
    output: Annotated[Path | None, typer.Option(help="Write the input's rows with the results added.")] = None,
    keep: Annotated[list[str] | None, typer.Option(help="Write only this column; repeat it for more.")] = None,
    format: Annotated[str | None, typer.Option(help="Coreference: conll, html or rewritten.")] = None,
    json: Json = False,
    encoding: Encoding = None,
    overwrite: Overwrite = False,
    device: Device = None,
    precision: Annotated[str | None, typer.Option(help="Encoders: float32, or bfloat16, which is quicker.")] = None,
    **options: object,
) -> None:
    """Do the model's main job: continue text, find a word's neighbours, classify, reorder, or resolve."""
    # Imports make a great many objects and no garbage, which Python would otherwise search through again and again.
    gc.set_threshold(OBJECTS_BETWEEN_COLLECTIONS)
    from zoo.workflows.run import Output, run

    if texts and (input or column):
        raise ZooError("Give either texts, or --input with its --column, not both.")
    if not texts and not input and (sys.stdin is None or sys.stdin.isatty()):
        raise ZooError("Give a text to run on, or a file with --input.")
    format = format or (FORMAT_ENDINGS.get(output.suffix.lower()) if output else None)
    if format and (json or keep):
        raise ZooError(f"--json and --keep are for tables, and do not go with {format}.")
    if keep and not (output or json):
        raise ZooError("--keep chooses the columns for --output or --json. Add one of those.")
    given = {name: value for name, value in options.items() if value is not None}
    loading = {"device": device} | ({"precision": precision} if precision else {})
    run(ref, texts or input or "-", column, encoding, loading, given, Output(output, format, json, keep, overwrite))


@commands.command()
def evaluate(
    ref: Reference,
    file: Annotated[str, typer.Argument(help="Text, synonym groups, labelled rows or mentions; - is stdin.")],
    text_column: TextColumn = None,
    label_column: LabelColumns = None,
    json: Json = False,
    encoding: Encoding = None,
    device: Device = None,
) -> None:
    """Measure a model on your own file."""
    from zoo.data.tables import as_file
    from zoo.workflows.evaluate import evaluate

    with as_file(file) as path:
        metrics, tables = evaluate(ref, path, text_column, label_column, encoding, device)
    if json:
        return print_json({name: metric.value for name, metric in metrics.items()})
    print_table(
        ["metric", "value", "95% interval", "items"],
        (
            [name, value, " to ".join(f"{end:.4f}" for end in interval or ()), count]
            for name, (value, interval, count, *_) in metrics.items()
        ),
    )
    for table in tables:
        print(f"\n{printable(table.title)}")
        print_table(table.columns, table.rows)


@commands.command()
def compare(
    refs: Annotated[list[str], typer.Argument(metavar="REF REF...", help="The others are compared with the first.")],
    on: Annotated[str, typer.Option(metavar="FILE", help="What `zoo evaluate` takes; - is standard input.")],
    text_column: TextColumn = None,
    label_column: LabelColumns = None,
    json: Json = False,
    encoding: Encoding = None,
    device: Device = None,
) -> None:
    """Measure models on the same file, and say whether they differ by more than chance."""
    from zoo.data.tables import as_file
    from zoo.workflows.compare import compare

    with as_file(on) as path:
        comparison = compare(refs, path, text_column, label_column, encoding, device)
    if json:
        return print_json(asdict(comparison))
    (first, scores), *_ = comparison.scores.items()
    rows: list[list[object]] = []
    for metric, score in scores.items():
        rows.append([metric, first, score, "", "", ""])
        for each in (each for each in comparison.differences if each.metric == metric):
            interval = " to ".join(f"{end:+.4f}" for end in each.interval or ())
            value = comparison.scores[each.model][metric]
            rows.append([metric, each.model, value, f"{each.difference:+.4f}", interval, each.verdict])
    print_table(["metric", "model", "value", "difference", "95% interval", "verdict"], rows)
    print(f"\n{printable(str(comparison))}")


@commands.command()
def export(
    ref: Reference,
    format: Annotated[str, typer.Option(help=f"One of: {', '.join(EXPORT_FORMATS)}.")],
    out: Annotated[Path, typer.Option(help="The file to write; for onnx, the folder.")],
    overwrite: Overwrite = False,
    int8: Annotated[bool, typer.Option("--int8", help="onnx: store the weights as int8, if the metrics hold.")] = False,
    data: Annotated[Path | None, typer.Option(help="With --int8: the folder with the model's local test data.")] = None,
) -> None:
    """Write a model in another program's format."""
    print(zoo.export(ref, format, out, overwrite=overwrite, int8=int8, data=data))
