"""A model's main job, over texts or over the rows of a file."""

import itertools
import shutil
import sys
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

from zoo.data.opening import read_whole
from zoo.data.tables import Table, detect_format, read_table
from zoo.errors import ZooError
from zoo.families import family
from zoo.families.contract import Family, check_options
from zoo.texts import chunks
from zoo.workflows.load import Reference, open_model, resolve

ROWS_AT_ONCE = 1024


class Answer(NamedTuple):
    cells: list[Any]
    text: str
    result: dict[str, Any]


class Run(NamedTuple):
    """`columns` are the input's, then the results'. `answers` are computed as they are read."""

    family: Family
    columns: list[str]
    answers: Iterator[Answer]

    def table(self, keep: Sequence[str] | None) -> tuple[list[str], Iterator[list[Any]]]:
        """The columns and rows to write: all, or those in `keep`."""
        rows = ([*answer.cells, *answer.result.values()] for answer in self.answers)
        if not keep:
            return self.columns, rows
        indexes = list(map(Table(Path("The output"), self.columns, iter(())).column, keep))
        return [self.columns[index] for index in indexes], ([row[index] for index in indexes] for row in rows)

    def formatted(self, file_format: str) -> Iterator[str]:
        return self.family.formats[file_format]((answer.text, answer.result) for answer in self.answers)


@contextmanager
def as_file(name: str | Path) -> Iterator[Path]:
    """A file that can be read more than once. "-" is standard input, which like any pipe is copied first."""
    path = Path(name).expanduser()
    if str(name) != "-" and (path.is_file() or path.is_dir() or not path.exists()):
        yield path
        return
    with tempfile.TemporaryDirectory() as folder:
        copy = Path(folder, "stdin")
        with copy.open("wb") as target, sys.stdin.buffer if str(name) == "-" else path.open("rb") as pipe:
            shutil.copyfileobj(pipe, target)
        yield copy


def _table(given: Sequence[str] | Path, column: str | None, encoding: str | None, kind: Family) -> Table:
    if not isinstance(given, Path):
        return Table(Path("the arguments"), ["text"], enumerate(([text] for text in given), start=1))
    names = [column] if column else []
    table = read_table(given, encoding=encoding, names=names)
    if kind.reads_whole_files and detect_format(given, encoding, names) == "text":
        return Table(given, table.columns, iter([(1, [read_whole(given, encoding)])]))
    return table


def run(
    reference: Reference,
    given: Sequence[str] | Path,
    column: str | None,
    encoding: str | None,
    device: str | None,
    options: Mapping[str, Any],
    file_format: str | None = None,
) -> Run:
    """`given` are texts or a file. A `file_format` that is wanted is checked before any work."""
    artifact = resolve(reference)
    kind = family(artifact.manifest.family)
    check_options(kind.run, options, f"Running {artifact.manifest.name}")
    if file_format and file_format not in kind.formats:
        others = ", ".join([*kind.formats, "CSV", "TSV", "xlsx", "JSON"])
        raise ZooError(f"{artifact.manifest.name} cannot write '{file_format}'. It writes {others} and Parquet.")
    table = _table(given, column, encoding, kind)
    if (first_row := next(table.rows, None)) is None:
        raise ZooError(f"{table.path} has no text to run on.")
    index = table.text_column(column, "--column")
    model = open_model(artifact, device).model

    def answer() -> Iterator[Answer]:
        for rows in chunks(itertools.chain([first_row], table.rows), ROWS_AT_ONCE):
            texts = [table.text(number, cells, index) for number, cells in rows]
            yield from map(Answer, (cells for _, cells in rows), texts, kind.run(model, texts, **options))

    answers = answer()
    first = next(answers)
    columns = list(table.columns)
    for name in first.result:
        # A result never takes the place of a column that the user has.
        names = itertools.chain([name], (f"{name}_{count}" for count in itertools.count(2)))
        columns.append(next(free for free in names if free.casefold() not in map(str.casefold, columns)))
    return Run(kind, columns, itertools.chain([first], answers))
