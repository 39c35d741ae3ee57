"""Writing tables, so that text stays text when a spreadsheet opens them."""

import codecs
import csv
import json
import re
import shutil
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any, TextIO

from zoo.data.tables import FORMATS
from zoo.errors import ZooError
from zoo.files import staged
from zoo.texts import chunks

Rows = Iterable[Sequence[Any]]
FORMULA_START = re.compile(r"\s*[=+\-@]|[\t\r]")
NUMBER = re.compile(r"[+-]?\d+([.,]\d+)?([eE][+-]?\d+)?")
SHEET_ROWS, SHEET_CELL_CHARACTERS = 2**20, 32_767
# What XML cannot hold, and text that would be read as the escape for it.
SHEET_ESCAPED = re.compile(r"[\x00-\x08\x0b-\x1f]|_(?=x[0-9A-Fa-f]{4}_)")


def output_format(path: Path) -> str:
    if path.suffix.lower() not in FORMATS:
        raise ZooError(
            f"Cannot tell a format from the name {path}. End it in .csv, .tsv, .xlsx, .json, .jsonl or .parquet."
        )
    return FORMATS[path.suffix.lower()]


def write_table(path: Path, columns: Sequence[str], rows: Rows) -> None:
    """Write the format that the name ends in. The file appears only when it is whole."""
    file_format = output_format(path)
    with staged(path) as partial:
        if file_format == "xlsx":
            _write_sheet(partial, columns, rows)
        elif file_format == "parquet":
            _write_parquet(partial, columns, rows)
        elif file_format == "json":
            with partial.open("w", encoding="utf-8", errors="backslashreplace") as stream:
                write_json(stream, columns, rows, array=path.suffix.lower() == ".json")
        else:
            with partial.open("w", encoding="utf-8", errors="replace", newline="") as stream:
                writer = csv.writer(stream, delimiter="\t" if file_format == "tsv" else ",")
                writer.writerow(map(_inert, columns))
                writer.writerows(map(_inert, row) for row in rows)
            _mark_unicode(partial)


def _mark_unicode(path: Path) -> None:
    """Excel misreads UTF-8 without a byte-order mark. ASCII gets none, since some programs take it for text."""
    with path.open("rb") as stream:
        if all(block.isascii() for block in iter(lambda: stream.read(2**20), b"")):
            return
    with staged(path) as marked, marked.open("wb") as target, path.open("rb") as stream:
        target.write(codecs.BOM_UTF8)
        shutil.copyfileobj(stream, target)


def write_json(stream: TextIO, columns: Sequence[str], rows: Rows, array: bool = False) -> None:
    """Write an object for each row: one on a line, or all in an array."""
    _require_distinct(columns)
    stream.write("[" * array)
    for index, row in enumerate(rows):
        stream.write("," * (array and index > 0) + _json(dict(zip(columns, row, strict=True))) + "\n")
    stream.write("]\n" * array)


def _json(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False, default=str)


def _require_distinct(columns: Sequence[str]) -> None:
    if repeated := [name for name in columns if columns.count(name) > 1]:
        raise ZooError(
            f"Two columns are called '{repeated[0]}', which this format cannot hold. Write CSV or xlsx, or rename one."
        )


def _inert(cell: Any) -> Any:
    """A leading apostrophe keeps a spreadsheet from running text as a formula."""
    if isinstance(cell, str):
        return f"'{cell}" if FORMULA_START.match(cell) and not NUMBER.fullmatch(cell) else cell
    return _json(cell) if isinstance(cell, list | dict) else cell


def _write_sheet(path: Path, columns: Sequence[str], rows: Rows) -> None:
    import openpyxl
    from openpyxl.cell import WriteOnlyCell

    workbook = openpyxl.Workbook(write_only=True)
    sheet = workbook.create_sheet()

    def cells(number: int, row: Sequence[Any]) -> Iterator[Any]:
        for value in row:
            if (
                isinstance(value, list | dict | bytes)
                or getattr(value, "tzinfo", None)
                or (type(value) is int and abs(value) > 10**15)
            ):
                value = _json(value) if isinstance(value, list | dict) else str(value)
            if isinstance(value, str):
                value = SHEET_ESCAPED.sub(lambda found: f"_x{ord(found[0]):04X}_", value)
            if number > SHEET_ROWS or (isinstance(value, str) and len(value) > SHEET_CELL_CHARACTERS):
                raise ZooError(
                    f"Row {number} does not fit in a worksheet, by its number or a cell's length. Write CSV instead."
                )
            cell = WriteOnlyCell(sheet, value)
            if isinstance(value, str):
                cell.data_type = "s"
            yield cell

    try:
        sheet.append(list(cells(1, columns)))
        for number, row in enumerate(rows, start=2):
            sheet.append(list(cells(number, row)))
    finally:
        workbook.save(path)


def _write_parquet(path: Path, columns: Sequence[str], rows: Rows) -> None:
    import pyarrow
    import pyarrow.parquet

    _require_distinct(columns)
    try:
        # A column's type is known only once every row has been seen, so the rows wait in Arrow's compact form.
        parts = [
            pyarrow.table([list(cells) for cells in zip(*chunk, strict=True)], names=list(columns))
            for chunk in chunks(rows)
        ]
        table = (
            pyarrow.concat_tables(parts, promote_options="permissive")
            if parts
            else pyarrow.table({name: [] for name in columns})
        )
    except (pyarrow.ArrowException, OverflowError) as error:
        raise ZooError(
            f"A column mixes types, which Parquet cannot hold ({error}). Write JSON lines or CSV instead."
        ) from error
    pyarrow.parquet.write_table(table, path)
