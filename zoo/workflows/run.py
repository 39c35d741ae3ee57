"""A model's main job, over texts or over the rows of a file."""

import itertools
import sys
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Any, NamedTuple

from zoo.data import writing
from zoo.data.csv_excel import Uncomputed
from zoo.data.headers import filled_width, name_key
from zoo.data.io import read_whole
from zoo.data.tables import Table, as_file, detect_format, read_table
from zoo.errors import ZooError
from zoo.families import family_of
from zoo.families.base import Family, check_options
from zoo.files import require_free, staged
from zoo.progress import report
from zoo.recipe import Recipe
from zoo.texts import chunks, printable, text_fault
from zoo.workflows.load import Reference
from zoo.workflows.runnable import open_reference

ROWS_AT_ONCE = 1024


class Answer(NamedTuple):
    """A blank row has no `result`."""

    cells: list[Any]
    text: str
    result: dict[str, Any] | None


class RunResults(NamedTuple):
    """`columns` are the input's, and `results` the names of what is added. `answers` are computed as they are read,
    and the family's `remarks` on them are counted.
    """

    family: Family[Recipe, object]
    columns: list[str]
    results: list[str]
    answers: Iterator[Answer]
    remarks: Counter[str]
    ranked: bool = False

    def table(self, keep: Sequence[str] | None) -> tuple[list[str], Iterator[list[Any]]]:
        """The columns and rows to write: all, or those in `keep`."""
        columns = list(self.columns)
        for name in self.results:
            # A result never takes the place of a column that the user has.
            names = itertools.chain([name], (f"{name}_{count}" for count in itertools.count(2)))
            columns.append(next(free for free in names if free.casefold() not in map(str.casefold, columns)))
        added = enumerate(self.results, start=len(self.columns))
        renamed = {index: name for index, name in added if name != columns[index]}
        if not keep:
            if renamed:
                new = ", ".join(repr(columns[index]) for index in renamed)
                report(f"The input has columns named like the results, and they are kept. The new results: {new}.")
            return columns, self._rows(range(len(columns)))
        # A result's name means the new result, unless that is asked for by its numbered name too.
        asked = set(map(name_key, keep))
        fresh = {name_key(name): index for index, name in renamed.items() if name_key(columns[index]) not in asked}
        output = Table(Path("The output"), columns, iter(()))
        indexes = [fresh[name_key(name)] if name_key(name) in fresh else output.column(name) for name in keep]
        return [renamed[index] if index in fresh.values() else columns[index] for index in indexes], self._rows(indexes)

    def _rows(self, indexes: Sequence[int]) -> Iterator[list[Any]]:
        for cells, _, result in self.answers:
            row = [*cells, *map((result or {}).get, self.results)]
            for index in indexes:
                if isinstance(cell := row[index], Uncomputed):
                    raise cell.error()
            yield [row[index] for index in indexes]

    def formatted(self, file_format: str) -> Iterator[str]:
        return self.family.formats[file_format]((text, result) for _, text, result in self.answers if result)

    def shown(self) -> Iterator[str]:
        """Each answer for a terminal. Those that are `ranked` come best first."""
        answers = self.answers
        if self.ranked:
            answers = iter(
                sorted((each for each in answers if each.result), key=lambda each: (each.result or {})["rank"])
            )
        for _, text, result in answers:
            line = self.family.show(text, result) if result else ""
            yield line if self.family.shows_colours else printable(line)


class Output(NamedTuple):
    """Where the results go: to `file`, or else standard output. `format` is one of the family's own, not a table."""

    file: Path | None
    format: str | None
    json: bool
    keep: Sequence[str] | None
    overwrite: bool


def run(
    reference: Reference,
    given: Sequence[str] | str,
    column: str | None,
    encoding: str | None,
    loading: Mapping[str, Any],
    options: Mapping[str, object],
    output: Output,
) -> None:
    """Write the model's results for a list of texts, or for the file that `given` names ("-" is standard input).

    `loading` has the device and any other arguments of `zoo.load`.
    """
    _check_output(output, given)
    with ExitStack() as stack:
        source = stack.enter_context(as_file(given)) if isinstance(given, str) else given
        results = _answer(reference, source, column, encoding, loading, options, output.format)
        _write(results, output)
    for remark, count in results.remarks.items():
        report(f"{remark}: {count:,}")


def _check_output(output: Output, given: Sequence[str] | str) -> None:
    """Refuse, before any work, a file that cannot be written or that is the input itself."""
    if output.file is None:
        return
    if given == "-":
        if sys.stdin:
            with suppress(OSError):
                writing.require_other_file(output.file, sys.stdin.fileno())
    elif isinstance(given, str):
        writing.require_other_file(output.file, Path(given).expanduser())
    require_free(output.file, output.overwrite)
    if not output.format:
        writing.output_format(output.file)


def _write(results: RunResults, output: Output) -> None:
    if output.format and output.file:
        with staged(output.file, overwrite=output.overwrite) as partial:
            partial.write_bytes("".join(results.formatted(output.format)).encode())
    elif output.format:
        part = "\n"
        for part in results.formatted(output.format):
            sys.stdout.write(printable(part.replace("\r\n", "\n")) if sys.stdout.isatty() else part)
        if not part.endswith("\n"):
            print()
    elif output.file:
        writing.write_table(output.file, *results.table(output.keep), output.overwrite)
    elif output.json:
        writing.write_json(sys.stdout, *results.table(output.keep))
    else:
        for line in results.shown():
            print(line)


def _table(
    given: Sequence[str] | Path, column: str | None, encoding: str | None, family: Family[Recipe, object]
) -> Table:
    if not isinstance(given, Path):
        return Table(Path("the arguments"), ["text"], enumerate(([text] for text in given), start=1))
    names = [column] if column else []
    table = read_table(given, encoding=encoding, names=names, keep_blank=True)
    if family.reads_whole_files and detect_format(given, encoding, names) == "text":
        return Table(given, table.columns, iter([(1, [read_whole(given, encoding)])]))
    return table


def _answer(
    reference: Reference,
    given: Sequence[str] | Path,
    column: str | None,
    encoding: str | None,
    loading: Mapping[str, Any],
    options: Mapping[str, Any],
    file_format: str | None,
) -> RunResults:
    """`given` are texts or a file. A `file_format` that is wanted is checked before any work."""
    runnable = open_reference(reference, to_load=True)
    family = family_of(runnable.manifest.model_type)
    check_options(family.run, options, f"Running {runnable.manifest.name}")
    if file_format and file_format not in family.formats:
        others = ", ".join([*family.formats, "CSV", "TSV", "xlsx", "JSON"])
        raise ZooError(f"{runnable.manifest.name} cannot write '{file_format}'. It writes {others} and Parquet.")
    options = {**options, **family.format_options.get(file_format or "", {})}

    def has_content(cells: list[Any]) -> bool:
        # An empty argument is meant: a language model then writes from nothing.
        return not isinstance(given, Path) or filled_width(cells) > 0

    table = _table(given, column, encoding, family)
    index = table.text_column(column, "--column") if table.columns else 0
    filled = (row for row in table.rows if has_content(row[1]))
    if (first_row := next(filled, None)) is None:
        raise ZooError(f"{table.path} has no text to run on.")
    model = runnable.load(**loading)
    # Reading is quick beside a model's work, so a fault in any row is found before that starts.
    for number, cells in itertools.chain([first_row], filled):
        text = table.text(number, cells, index)
        try:
            if fault := text_fault(text):
                raise ZooError(f"The text {fault}")
            family.check_text(model, text)
        except ZooError as error:
            place = f"{given}, row {number}" if isinstance(given, Path) else f"Argument {number}"
            raise ZooError(f"{place}: {error}") from error

    remarks, ranked = Counter[str](), family.compares_texts(options)

    def answer() -> Iterator[Answer]:
        for rows in chunks(_table(given, column, encoding, family).rows, sys.maxsize if ranked else ROWS_AT_ONCE):
            texts = {number: table.text(number, cells, index) for number, cells in rows if has_content(cells)}
            results = family.run(model, list(texts.values()), **options)
            for number, cells in rows:
                if result := next(results) if number in texts else None:
                    remarks.update(family.remarks(model, texts[number], result))
                yield Answer(cells, texts.get(number, ""), result)

    answers, ahead = itertools.tee(answer())
    names = list(next(result for _, _, result in ahead if result))
    return RunResults(family, table.columns, names, answers, remarks, ranked)
