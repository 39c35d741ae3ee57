"""Delimited text and spreadsheets as numbered rows of cells, and finding the header among them."""

import csv
import itertools
import re
import zipfile
from collections import Counter
from collections.abc import Collection, Iterator
from pathlib import Path
from typing import Any

from zoo.data.opening import open_bytes, read_lines, require_usual_growth
from zoo.errors import ZooError

Rows = Iterator[tuple[int, list[Any]]]
DELIMITERS = ",;\t|"
NO_DELIMITER = "\x1f"
SAMPLE_ROWS, HEADER_ROWS = 200, 20
MAX_FIELD_CHARACTERS = 2**31 - 1


def name_key(name: object) -> str:
    """Names match whatever their case, spacing or underscores."""
    return re.sub(r"[\s_]+", " ", str(name)).strip().casefold()


def is_blank(cell: object) -> bool:
    return cell is None or (isinstance(cell, str) and not cell.strip())


def filled_width(cells: list[Any]) -> int:
    """The row's length without the blank cells at its end."""
    return max((index + 1 for index, cell in enumerate(cells) if not is_blank(cell)), default=0)


def find_header(sample: list[list[Any]], hints: Collection[str]) -> tuple[int, bool]:
    """The header's index among the first rows, and whether it holds one of the expected names.

    A title has fewer filled cells than the header below it.
    """
    filled = [sum(not is_blank(cell) for cell in row) for row in sample[:HEADER_ROWS]]
    named = [index for index, row in enumerate(sample[:HEADER_ROWS]) if any(name_key(cell) in hints for cell in row)]
    if named:
        return next((index for index in named if filled[index] > 1), named[0]), True
    usual = Counter(filled).most_common(1)[0][0]
    return next(index for index, count in enumerate(filled) if count >= usual), False


def delimited_rows(path: Path, encoding: str | None, hints: Collection[str], usual: str) -> Rows:
    """Rows of a CSV file with any common delimiter; `usual` is the one that its name suggests."""

    def fit(delimiter: str) -> tuple[bool, float, bool]:
        rows = (cells for _, cells in _parse(path, encoding, delimiter, csv.QUOTE_MINIMAL, strict=False))
        if not (sample := list(itertools.islice(rows, SAMPLE_ROWS))):
            return False, 0, delimiter == usual
        index, named = find_header(sample, hints)
        width = len(sample[index])
        even = sum(len(row) == width for row in sample[index:]) / len(sample[index:])
        return named, even * (width > 1), delimiter == usual

    delimiter = max(DELIMITERS, key=fit)
    if _is_one_column(path, encoding, hints, delimiter):
        delimiter = NO_DELIMITER
    raw = delimiter == "\t" and _quotes_are_text(path, encoding)
    return _parse(path, encoding, delimiter, csv.QUOTE_NONE if raw else csv.QUOTE_MINIMAL, strict=True)


def _is_one_column(path: Path, encoding: str | None, hints: Collection[str], delimiter: str) -> bool:
    """Whether the file is sentences under one name, typed without quotes: a space follows each of their commas."""
    lines = list(itertools.islice(filter(str.strip, read_lines(path, encoding)), SAMPLE_ROWS))
    named = bool(lines) and name_key(lines[0]).strip('"') in hints
    cells = (name_key(cell) for line in lines[1:HEADER_ROWS] for cell in line.split(delimiter))
    divides = re.compile(rf"{re.escape(delimiter)}(?! )(?!(?<=\d.)\d)")
    return named and not any(cell in hints for cell in cells) and not any(map(divides.search, lines))


def _quotes_are_text(path: Path, encoding: str | None) -> bool:
    """Spreadsheets quote the cells of a TSV file and most scripts do not; this tells which kind it is."""
    widths = Counter(len(cells) for _, cells in _parse(path, encoding, "\t", csv.QUOTE_NONE, strict=False))
    # Every line is a whole row, so a quote that runs on over lines would swallow rows.
    whole_lines = len(widths.keys() - {1}) == 1 and widths[1] <= 1
    try:
        quoted = Counter(len(cells) for _, cells in _parse(path, encoding, "\t", csv.QUOTE_MINIMAL, strict=True))
    except ZooError:
        return True
    return whole_lines and max(widths) > 1 and quoted[max(widths)] < widths[max(widths)] and widths[1] == quoted[1]


def _parse(path: Path, encoding: str | None, delimiter: str, quoting: Any, strict: bool) -> Rows:
    csv.field_size_limit(MAX_FIELD_CHARACTERS)
    reader = csv.reader(
        read_lines(path, encoding), delimiter=delimiter, quoting=quoting, strict=strict, skipinitialspace=True
    )
    line = 1
    try:
        for cells in reader:
            # "sep=;" on the first line is a note to Excel.
            if filled_width(cells) and not (line == 1 and re.fullmatch("sep=.?", cells[0])):
                yield line, cells
            line = reader.line_num + 1
    except csv.Error as error:
        raise ZooError(
            f"{path}, line {line}: a quoted cell is not closed properly ({error}). Write a quote inside a cell twice."
        ) from error


def sheet_rows(path: Path, hints: Collection[str]) -> Rows:
    """Rows of the workbook's one sheet with data, or of the only one that has an expected column."""
    import openpyxl

    with open_bytes(path) as stream:
        try:
            with zipfile.ZipFile(stream) as archive:
                require_usual_growth(path, sum(member.file_size for member in archive.infolist()))
            workbook = openpyxl.load_workbook(stream, read_only=True, data_only=True)
        except (zipfile.BadZipFile, KeyError, ValueError) as error:
            raise ZooError(f"{path} is not an xlsx workbook ({error}). Save it again as xlsx or CSV.") from error
        samples = {
            sheet.title: sample
            for sheet in workbook.worksheets
            if sheet.sheet_state == "visible"
            and (sample := [cells for _, cells in itertools.islice(_sheet(sheet), HEADER_ROWS)])
        }
        titles = [title for title, sample in samples.items() if find_header(sample, hints)[1]] or list(samples)
        if len(titles) > 1:
            raise ZooError(f"{path} has data on several sheets ({', '.join(titles)}). Save the one to use by itself.")
        for title in titles:
            yield from _sheet(workbook[title])


def _sheet(sheet: Any) -> Rows:
    # Some programs record a wrong size, which would cut the sheet short.
    sheet.reset_dimensions()
    for number, row in enumerate(sheet.iter_rows(), start=1):
        if filled_width(cells := [_value(cell) for cell in row]):
            yield number, cells


def _value(cell: Any) -> Any:
    from openpyxl.utils.escape import unescape

    if isinstance(cell.value, str):
        return unescape(cell.value)
    # A number that is shown as 007 is a code.
    if type(cell.value) is int and re.fullmatch("00+", cell.number_format or ""):
        return str(cell.value).zfill(len(cell.number_format))
    return cell.value
