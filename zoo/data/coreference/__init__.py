"""Files of text whose mentions are marked and grouped into entities."""

from collections.abc import Iterator
from pathlib import Path

from zoo.data.coreference.conll import read_conll, write_conll
from zoo.data.coreference.conllu import read_conllu
from zoo.data.coreference.document import Document, Mention
from zoo.data.coreference.standoff import read_standoff
from zoo.data.coreference.story import read_story
from zoo.data.opening import suffix

__all__ = ["Document", "Mention", "read_documents", "write_conll"]
READERS = {".conllu": read_conllu, ".ann": read_standoff, ".sty": read_story, ".xml": read_story}


def read_documents(path: str | Path, encoding: str | None = None) -> Iterator[Document]:
    """The name's ending gives the format. CoNLL-2012 files have many endings, so any other is read as that."""
    return READERS.get(suffix(Path(path)), read_conll)(Path(path), encoding)
