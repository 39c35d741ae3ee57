"""The one reader for tables: CSV, TSV, xlsx, JSON, JSON lines, Parquet and plain lines."""

import itertools
import json
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from zoo.data import grids
from zoo.data.grids import Rows, filled_width, is_blank, name_key
from zoo.data.opening import open_bytes, read_lines, read_whole, require_usual_growth, suffix
from zoo.errors import ZooError

FORMATS = {
    ".csv": "csv",
    ".tsv": "tsv",
    ".tab": "tsv",
    ".xlsx": "xlsx",
    ".xlsm": "xlsx",
    ".json": "json",
    ".jsonl": "json",
    ".ndjson": "json",
    ".parquet": "parquet",
}
UNREADABLE = {".xls", ".ods", ".numbers", ".pdf", ".doc", ".docx", ".odt", ".rtf", ".zip", ".7z", ".tar", ".zst"}
TEXT_NAMES = ("text", "teks", "comment text", "comment", "review", "sentence", "content", "message", "tweet", "body")
PARQUET_BATCH_ROWS = 256


@dataclass(frozen=True)
class Table:
    """`rows` can be read once: each is its line or row number in the file, and a cell for every column."""

    path: Path
    columns: list[str]
    rows: Rows

    def find(self, name: str) -> int | None:
        found = [index for index, column in enumerate(self.columns) if column == name]
        found = found or [index for index, column in enumerate(self.columns) if name_key(column) == name_key(name)]
        if len(found) > 1:
            raise ZooError(f"{self.path} has {len(found)} columns called '{name}'. Rename all but one.")
        return found[0] if found else None

    def column(self, name: str) -> int:
        if (index := self.find(name)) is None:
            raise ZooError(f"{self.path} has no column '{name}'. Its header has: {self.listing()}.")
        return index

    def text_column(self, name: str | None, option: str) -> int:
        """The named column, or else the only one with a usual name for text."""
        if name is not None:
            return self.column(name)
        usual = [index for known in TEXT_NAMES if (index := self.find(known)) is not None]
        if len(usual) == 1 or self.find("text") is not None:
            return usual[0]
        raise ZooError(
            f"Cannot tell which column of {self.path} holds the text. Its header has: {self.listing()}. "
            f"Name one with {option}, or add a header row if there is none."
        )

    def listing(self) -> str:
        return ", ".join(repr(column[:40]) for column in self.columns[:20])

    def text(self, number: int, cells: list[Any], index: int) -> str:
        """A cell as the text that a person sees in it."""
        cell = cells[index]
        if isinstance(cell, dict | list | bytes):
            raise ZooError(
                f"{self.path}, row {number}: '{self.columns[index]}' holds a {type(cell).__name__}, not text."
            )
        if isinstance(cell, str):
            # JSON can spell half of a character, as in a tweet that was cut in the middle of an emoji.
            return cell.encode("utf-16", "surrogatepass").decode("utf-16", "replace") if not cell.isascii() else cell
        if cell is None or cell != cell:
            return ""
        return str(int(cell) if isinstance(cell, float) and cell.is_integer() else cell)


def detect_format(path: Path, encoding: str | None, names: Collection[str] = ()) -> str:
    """The format by the file's ending; or, for .txt and the like, by its first lines."""
    if suffix(path) in UNREADABLE:
        raise ZooError(f"zoo cannot read {suffix(path)} files such as {path}. Save or unpack it as text, CSV or xlsx.")
    if suffix(path) in FORMATS:
        return FORMATS[suffix(path)]
    start = list(itertools.islice(filter(str.strip, read_lines(path, encoding)), grids.HEADER_ROWS))
    if start and start[0].lstrip().startswith('{"'):
        return "json"
    # Excel's "Unicode text" is a tab-separated table named .txt, and a pipe has no name at all.
    for line in start if names else start[:1]:
        for delimiter in grids.DELIMITERS:
            cells = [name_key(cell).strip('"') for cell in line.split(delimiter)]
            if any(name_key(name) in cells for name in names) or (len(cells) > 1 and "text" in cells):
                return "tsv" if delimiter == "\t" else "csv"
    return "text"


def read_table(
    path: Path,
    *,
    file_format: str | None = None,
    encoding: str | None = None,
    names: Collection[str] = (),
    header: Sequence[str] | None = None,
) -> Table:
    """Open a table, skipping blank rows and any title. `names` are columns to expect; `header` stands in for none."""
    if not path.is_file():
        raise ZooError(f"{path} is a folder, not a file." if path.is_dir() else f"The file {path} does not exist.")
    file_format = file_format or detect_format(path, encoding, names)
    hints = {name_key(name) for name in names or TEXT_NAMES}
    if file_format == "text":
        lines = enumerate(read_lines(path, encoding), start=1)
        return Table(path, ["text"], ((number, [line.rstrip("\r\n")]) for number, line in lines if line.strip()))
    if file_format == "json":
        columns = list({key: None for _, record in _records(path, encoding) for key in record})
        return Table(
            path, columns, ((number, list(map(record.get, columns))) for number, record in _records(path, encoding))
        )
    if file_format == "parquet":
        rows = _parquet_rows(path)
        return Table(path, next(rows)[1], rows)
    if file_format == "xlsx":
        rows = grids.sheet_rows(path, hints)
    else:
        rows = grids.delimited_rows(path, encoding, hints, "\t" if file_format == "tsv" else ",")
    return _under_header(path, rows, hints, header)


def _under_header(path: Path, rows: Rows, hints: Collection[str], header: Sequence[str] | None) -> Table:
    sample = list(itertools.islice(rows, grids.SAMPLE_ROWS))
    if not sample:
        raise ZooError(f"{path} is empty.")
    if header is None:
        index, _ = grids.find_header([cells for _, cells in sample], hints)
        header = ["" if cell is None else str(cell) for cell in sample[index][1]]
        sample = sample[index + 1 :]
        # Columns with no name and no content are only a spreadsheet's spare ones.
        header = header[: max(filled_width(header), *(filled_width(cells) for _, cells in sample), 0)]
    columns = list(header)

    def even_rows() -> Rows:
        for number, cells in itertools.chain(sample, rows):
            if filled_width(cells) > len(columns):
                raise ZooError(
                    f"{path}, row {number}: {filled_width(cells)} cells under a header of {len(columns)}. "
                    "Put quotes around a cell that holds the delimiter, or give every column a name."
                )
            yield number, (cells + [None] * len(columns))[: len(columns)]

    return Table(path, columns, even_rows())


def _records(path: Path, encoding: str | None) -> Iterator[tuple[int, dict[str, Any]]]:
    """One JSON array of objects, or an object on each line."""
    lines = ((number, line) for number, line in enumerate(read_lines(path, encoding), start=1) if line.strip())
    number = 0
    try:
        for index, (number, line) in enumerate(lines):
            whole = index == 0 and line.lstrip().startswith("[")
            value = json.loads(read_whole(path, encoding) if whole else line)
            for place, record in enumerate(value, start=1) if whole else [(number, value)]:
                if not isinstance(record, dict):
                    raise ZooError(f'{path}, row {place}: expected a JSON object such as {{"text": "..."}}.')
                if not all(map(is_blank, record.values())):
                    yield place, record
            if whole:
                return
    except (ValueError, RecursionError) as error:
        raise ZooError(f"{path}, line {number}: not a JSON array or a line of JSON ({error}).") from error


def _parquet_rows(path: Path) -> Rows:
    """The column names, then the rows."""
    import pyarrow
    import pyarrow.parquet

    with open_bytes(path) as stream:
        try:
            file = pyarrow.parquet.ParquetFile(stream)
            groups = map(file.metadata.row_group, range(file.num_row_groups))
            require_usual_growth(path, sum(group.total_byte_size for group in groups))
            yield 0, file.schema_arrow.names
            batches = file.iter_batches(PARQUET_BATCH_ROWS)
            rows = (row for batch in batches for row in zip(*(column.to_pylist() for column in batch), strict=True))
            yield from enumerate(map(list, rows), start=1)
        except pyarrow.ArrowException as error:
            raise ZooError(f"{path} is not a readable Parquet file: {error}") from error
