"""LitBank's standoff: NAME.txt has a sentence a line, and NAME.ann its mentions and their entities."""

from collections.abc import Iterator
from pathlib import Path

from zoo.data.coreference.document import Builder, Document, malformed
from zoo.data.opening import read_lines

# They relate two mentions without making them one entity.
RELATIONS = ("COP", "APPOS")


def read_standoff(path: Path, encoding: str | None) -> Iterator[Document]:
    builder, sentences = Builder(path, path.stem), []
    for line in read_lines(path.with_suffix(".txt"), encoding):
        start = len(builder.tokens)
        for word in filter(None, line.rstrip("\r\n").split(" ")):
            builder.add_token(word)
        sentences.append(range(start, len(builder.tokens)))
        builder.end_sentence()

    places: dict[str, tuple[int, int]] = {}
    entities: dict[str, tuple[str, int]] = {}
    for number, line in enumerate(read_lines(path, encoding), start=1):
        kind, *cells = line.strip().split("\t")
        if kind == "MENTION" and len(cells) >= 5 and all(map(str.isdecimal, cells[1:5])):
            try:
                first, last = (sentences[int(cells[at])][int(cells[at + 1])] for at in (1, 3))
            except IndexError:
                raise malformed(path, number, f"{path.stem}.txt has no such sentence and token") from None
            if first > last or cells[0] in places:
                raise malformed(path, number, f"{cells[0]} ends before it begins, or is there twice")
            places[cells[0]] = first, last
        elif kind == "COREF" and len(cells) == 2:
            entities[cells[0]] = cells[1], number
        elif kind and kind not in RELATIONS:
            raise malformed(path, number, "not 'MENTION id sentence token sentence token' or 'COREF id entity' in tabs")
    for name, (_, number) in entities.items():
        if name not in places:
            raise malformed(path, number, f"there is no mention {name}")
    for name, (first, last) in places.items():
        builder.add_mention(range(first, last + 1), entities[name][0] if name in entities else (name,))
    yield builder.finish()
