"""The Story Workbench XML of Georgia Tech's course: a layer each for tokens, mentions and entities."""

import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from xml.parsers import expat

from zoo.data.coreference.document import Builder, Document, malformed
from zoo.data.opening import read_whole

TOKENS, MENTIONS, ENTITIES = "edu.mit.parsing.token", "edu.mit.discourse.rep.refexp", "edu.mit.discourse.rep.coref"


@dataclass
class _Item:
    name: str
    line: int
    text: str = ""


def read_story(path: Path, encoding: str | None) -> Iterator[Document]:
    layers, builder = _layers(path, encoding), Builder(path, path.stem)
    if TOKENS not in layers:
        raise malformed(path, 1, f'there is no <rep id="{TOKENS}">')
    places, entities = {}, {}
    for item in layers[TOKENS]:
        if not item.text.strip():
            raise malformed(path, item.line, "the token is empty")
        places[item.name] = len(builder.tokens)
        builder.add_token(item.text.strip())
    names = {item.name for item in layers[MENTIONS]}
    for item in layers[ENTITIES]:
        for name in re.findall(r"[^,\s]+", item.text.rpartition("|")[2]):
            if name not in names:
                raise malformed(path, item.line, f"there is no mention '{name[:40]}'")
            entities[name] = item.name
    for item in layers[MENTIONS]:
        parts = [part.strip() for part in re.split("[~,]", item.text)]
        if unknown := [part for part in parts if part not in places]:
            raise malformed(path, item.line, f"there is no token '{unknown[0][:40]}'")
        builder.add_mention([places[part] for part in parts], entities.get(item.name, (item.name,)))
    yield builder.finish()


def _layers(path: Path, encoding: str | None) -> defaultdict[str, list[_Item]]:
    """By expat, since ElementTree forgets which line an element was on."""
    parser, layers = expat.ParserCreate(), defaultdict[str, list[_Item]](list)
    layer, item = "", _Item("", 0)

    def begin(tag: str, attributes: dict[str, str]) -> None:
        nonlocal layer, item
        item = _Item(attributes.get("id", ""), parser.CurrentLineNumber)
        if tag == "rep":
            layer = item.name
        elif tag == "desc":
            layers[layer].append(item)

    def end(_: str) -> None:
        nonlocal item
        item = _Item("", 0)

    def read(text: str) -> None:
        item.text += text

    parser.StartElementHandler, parser.EndElementHandler, parser.CharacterDataHandler = begin, end, read
    try:
        parser.Parse(read_whole(path, encoding), True)
    except expat.ExpatError as error:
        raise malformed(path, error.lineno, f"not XML ({expat.ErrorString(error.code)})") from error
    return layers
