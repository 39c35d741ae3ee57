"""A model's main job, over texts or over the rows of a file."""

import itertools
import shutil
import sys
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

from zoo.data.tables import Table, read_table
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


def table_of_texts(texts: Sequence[str]) -> Table:
    return Table(Path("the arguments"), ["text"], ((number, [text]) for number, text in enumerate(texts, start=1)))


def table_of_file(path: Path, column: str | None, encoding: str | None) -> Table:
    return read_table(path, encoding=encoding, names=[column] if column else [])


def run(reference: Reference, table: Table, column: str | None, device: str | None, options: Mapping[str, Any]) -> Run:
    artifact = resolve(reference)
    kind = family(artifact.manifest.family)
    check_options(kind.run, options, f"Running {artifact.manifest.name}")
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
