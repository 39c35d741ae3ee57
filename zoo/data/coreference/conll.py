"""CoNLL-2012: a token a line, with its mentions' brackets in the last column."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from pathlib import Path

from zoo.data.coreference.document import Builder, Document, malformed
from zoo.data.opening import read_lines

BEGIN = re.compile(r"# ?begin document\b\s*(?:\((.*)\))?(?:;\s*part (\d+))?")
END = re.compile(r"# ?end document\b")
BRACKET = re.compile(r"(\()?(\d+)(\))?")
BRACKETS = re.compile(r"[-_*]|(?:(?:\(\d++\)?+|\d++\))\|?)+")
# The columns that the shared task has between the part of speech and the brackets.
UNUSED = ("*", "-", "-", "-", "-", "*")


def read_conll(path: Path, encoding: str | None) -> Iterator[Document]:
    builder, begun = None, 0
    for number, line in enumerate(read_lines(path, encoding), start=1):
        if begin := BEGIN.match(line):
            if builder:
                raise malformed(path, number, f"a document begins, but the one from line {begun} has not ended")
            part = f"/{int(begin[2])}" if begin[2] and int(begin[2]) else ""
            builder, begun = Builder(path, (begin[1] or path.stem) + part), number
        elif builder is None:
            if line.strip() and not line.startswith("#"):
                raise malformed(
                    path,
                    number,
                    "CoNLL-2012 has '#begin document' before any token. Other formats need their own ending: "
                    ".conllu, .ann or .sty",
                )
        elif END.match(line):
            yield builder.finish()
            builder = None
        elif not line.strip():
            builder.end_sentence()
        elif not line.startswith("#"):
            _add_token(builder, re.split(r"[ \t]+", line.strip(" \t\r\n")), number)
    if builder:
        raise malformed(path, begun, "this document has no '#end document', so the file may have been cut short")


def _add_token(builder: Builder, cells: list[str], number: int) -> None:
    if len(cells) < 2 or not BRACKETS.fullmatch(cells[-1]):
        raise malformed(builder.path, number, f"the last column should be like (3 or 3) or -, not '{cells[-1][:40]}'")
    # Shortened files leave out the first columns, and keep the word next to the brackets.
    builder.add_token(cells[min(3, len(cells) - 2)], cells[4] if len(cells) > 5 else "")
    for opens, entity, closes in BRACKET.findall(cells[-1]):
        if opens:
            builder.open(entity, number, len(builder.tokens) - 1)
        if closes:
            builder.close(entity, number, entity)


def write_conll(documents: Iterable[Document]) -> Iterator[str]:
    """The lines of a file, each with its ending."""
    for document in documents:
        name, sentences = re.sub(r"[\s#]", "_", document.name) or "document", set(document.sentences.tolist())
        opening, whole, closing = (defaultdict[int, list[str]](list) for _ in range(3))
        for (first, last), entity in zip(document.token_spans().tolist(), document.entities.tolist(), strict=True):
            if first == last:
                whole[first].append(f"({entity})")
            else:
                opening[first].insert(0, f"({entity}")
                closing[last].insert(0, f"{entity})")
        yield f"#begin document ({name}); part 000\n"
        start = 0
        for index, word in enumerate(document.words()):
            if index and index in sentences:
                start = index
                yield "\n"
            # What ends here is closed first, or a reader would pair it with a mention that begins here.
            brackets = "|".join(closing[index] + opening[index] + whole[index]) or "-"
            tag = (document.tags[index] if document.tags else "") or "-"
            yield "\t".join([name, "0", str(index - start), "_".join(word.split()), tag, *UNUSED, brackets]) + "\n"
        yield "\n#end document\n"
