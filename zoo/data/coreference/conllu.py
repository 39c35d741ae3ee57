"""CoNLL-U, with mentions in the last column's `Entity=`, as GUM and CorefUD have them."""

import re
from collections.abc import Iterator
from pathlib import Path

from zoo.data.coreference.document import Builder, Document, malformed
from zoo.data.opening import read_lines

COLUMNS = 10
TOKEN_NUMBER = re.compile(r"(\d+)(?:([-.])(\d+))?")
# A label is an entity and, for a mention in pieces, which piece this is: e5[2/3].
BRACKET = re.compile(r"(\()?(([^-()\[]++)(?:\[(\d+)/\d+\])?)(?(1)[^()]*+(\))?|(\)))")
PARAGRAPH = "\n\n"


def read_conllu(path: Path, encoding: str | None) -> Iterator[Document]:
    builder, speaker = Builder(path, path.stem), ""
    # The last word of a written form such as "don't", and the gap after it.
    joined_until, joined_gap = 0, " "
    for number, line in enumerate(read_lines(path, encoding), start=1):
        if not (line := line.strip(" \r\n")).strip():
            builder.end_sentence()
            joined_until = 0
            continue
        if line.startswith("#"):
            key, _, value = (part.strip() for part in line[1:].partition("="))
            if key.startswith("newdoc"):
                if builder.tokens:
                    yield builder.finish()
                builder = Builder(path, value or path.stem)
            elif key in ("newpar", "newpar id") or (key == "speaker" and value != speaker):
                builder.gap, speaker = PARAGRAPH, value if key == "speaker" else speaker
            continue
        cells = line.split("\t")
        if len(cells) != COLUMNS or not cells[1].strip() or not (place := TOKEN_NUMBER.fullmatch(cells[0])):
            raise malformed(path, number, f"a token's line has {COLUMNS} columns parted by tabs: its number, its word")
        notes = {key: value for key, _, value in (note.partition("=") for note in cells[-1].split("|"))}
        gap, first = "" if notes.get("SpaceAfter") == "No" else " ", len(builder.tokens)
        if place[2] == "-":
            joined_until, joined_gap = int(place[3]), gap
        elif not place[2]:
            gap = "" if int(place[1]) < joined_until else joined_gap if int(place[1]) == joined_until else gap
            builder.add_token(cells[1], cells[3] if cells[3] != "_" else cells[4], gap)
        _add_mentions(builder, notes.get("Entity", ""), number, first)
    if builder.tokens:
        yield builder.finish()


def _add_mentions(builder: Builder, brackets: str, number: int, first: int) -> None:
    position = 0
    while position < len(brackets):
        if not (found := BRACKET.match(brackets, position)):
            raise malformed(builder.path, number, f"'Entity={brackets[:60]}' is not brackets like (3-person or 3)")
        opens, label, entity, piece, *closes = found.groups()
        if opens:
            builder.open(label, number, first)
        if any(closes):
            builder.close(label, number, entity, continues=int(piece or 1) > 1)
        position = found.end()
