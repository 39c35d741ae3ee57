"""Labelled rows: which columns hold the labels, and what their cells mean."""

import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

from zoo.data import cleaning
from zoo.data.documents import open_table
from zoo.data.fetch import Fetched
from zoo.data.source import Source
from zoo.data.tables import Table
from zoo.errors import ZooError

LABEL_NAMES = (
    "label",
    "labels",
    "class",
    "category",
    "sentiment",
    "topic",
    "target",
    "tags",
    "kelas",
    "kategori",
    "sentimen",
)
YES, NO = {"1", "1.0", "true", "yes", "y", "x", "ya"}, {"", "0", "0.0", "false", "no", "n", "tidak"}
SEPARATORS = ";|,"
MAX_GUESSED_LABELS = 50


class Example(NamedTuple):
    """`labels` are as typed; `listed` is true when the row could have had several."""

    text: str
    labels: tuple[str, ...]
    listed: bool
    place: str


def label_key(label: str) -> str:
    """Labels are the same whatever their letter case, spacing, Unicode form or closing full stop."""
    return " ".join(unicodedata.normalize("NFKC", label).split()).casefold().removesuffix(".")


def even_text(text: str) -> str:
    """A classifier's input, the same however its spaces and accents were typed."""
    return " ".join(unicodedata.normalize("NFC", text).split())


def find_columns(path: Path, source: Source, wants_labels: bool = True) -> tuple[str, list[str]]:
    """The text column and the label columns: those that the source names, or else the evident ones."""
    table = open_table(path, source, [*(source.columns or []), *(source.labels or [])])
    text = table.text_column(source.columns[0] if source.columns else None, "--text-column")
    if source.labels or not wants_labels:
        labels = [table.column(name) for name in source.labels or []]
    else:
        labels = [index for name in LABEL_NAMES if (index := table.find(name)) is not None and index != text]
        if table.find("label") in labels:
            labels = labels[:1]
        elif len(labels) != 1:
            labels = _guess_labels(table, text)
    if text in labels:
        raise ZooError(f"The column '{table.columns[text]}' of {path} cannot be both the text and its label.")
    return table.columns[text], [table.columns[index] for index in labels]


def _guess_labels(table: Table, text: int) -> list[int]:
    """The one column with few distinct values, or several that hold only yes and no."""
    values: dict[int, set[str]] = {index: set() for index in range(len(table.columns)) if index != text}
    rows = 0
    for _, cells in table.rows:
        rows += 1
        for index, seen in values.items():
            if len(seen) <= MAX_GUESSED_LABELS:
                seen.add(label_key("" if cells[index] is None else str(cells[index])))
    few = [index for index, seen in values.items() if 1 < len(seen) <= min(MAX_GUESSED_LABELS, rows // 2)]
    if len(few) > 1 and not all(values[index] <= YES | NO for index in few):
        names = ", ".join(repr(table.columns[index]) for index in few)
        raise ZooError(
            f"Cannot tell which column of {table.path} holds the labels: {names}. "
            "Name it with --label-column, or pass --no-labels."
        )
    return few


def read_examples(fetched: Fetched) -> Iterator[Example]:
    source = fetched.source
    for path in fetched.files:
        text_name, label_names = find_columns(path, source)
        if not label_names:
            raise ZooError(f"{path} has no column of labels. Name it with --label-column, or a source's 'labels' key.")
        table = open_table(path, source, [text_name, *label_names])
        texts = [table.column(name) for name in source.columns or [text_name]]
        indexes = [table.column(name) for name in label_names]
        for number, cells in table.rows:
            lines = (line for index in texts for line in table.text(number, cells, index).splitlines())
            labels, listed = _labels(table, number, cells, indexes)
            text = even_text(" ".join(cleaning.paragraphs(lines, source)))
            yield Example(text, labels, listed, f"{path.name}, row {number}")


def _labels(table: Table, number: int, cells: list[Any], indexes: list[int]) -> tuple[tuple[str, ...], bool]:
    if len(indexes) == 1:
        listed = isinstance(cell := cells[indexes[0]], list)
        found = [str(item) for item in cell] if listed else [table.text(number, cells, indexes[0])]
        return tuple(" ".join(label.split()) for label in found if label.strip()), listed
    marks = {table.columns[index].strip(): label_key(table.text(number, cells, index)) for index in indexes}
    for name, mark in marks.items():
        if mark not in YES | NO:
            raise ZooError(
                f"{table.path}, row {number}: '{name}' is '{mark}'. With several label columns, each holds 1 or 0."
            )
    return tuple(name for name, mark in marks.items() if mark in YES), True


def split_label(label: str) -> list[str]:
    """The labels in a cell such as "food; service", or in a list that was saved as text."""
    parts = (part.strip(" '\"") for part in re.split(f"[{SEPARATORS}]", label.removeprefix("[").removesuffix("]")))
    return [part for part in parts if part]


def split_lists(examples: list[Example]) -> list[Example]:
    """Read cells as lists if their parts recur in other combinations: a lone "Food, drink" is one label."""
    cells_with: dict[str, set[frozenset[str]]] = defaultdict(set)
    for label in {label for example in examples if not example.listed for label in example.labels}:
        parts = frozenset(map(label_key, split_label(label)))
        for part in parts:
            cells_with[part].add(parts)
    # "3,5" is a number with a decimal comma.
    if not any(len(cells) > 1 and not part.isdigit() for part, cells in cells_with.items()):
        return examples
    return [
        example if example.listed else example._replace(labels=tuple(split_label("".join(example.labels))), listed=True)
        for example in examples
    ]


def label_names(examples: list[Example]) -> list[str]:
    """Each label in its commonest spelling, in alphabetical order."""
    names: dict[str, str] = {}
    spellings = Counter(label for example in examples for label in example.labels)
    for label in sorted(spellings, key=lambda label: (-spellings[label], label)):
        names.setdefault(label_key(label), label)
    return [names[key] for key in sorted(names)]
