"""A text with its clusters: for a terminal, as CoNLL-2012, as a page, or rewritten."""

import dataclasses
import html
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

import numpy as np
from rich.console import Console
from rich.text import Text

from zoo.data.coreference.document import offsets
from zoo.data.coreference.formats import write_conll
from zoo.families.coref.text import tokenize
from zoo.texts import printable

Result = dict[str, Any]
COLOURS = ("red", "green", "blue", "magenta", "cyan", "yellow")
# The golden angle keeps neighbouring entities' hues far apart.
HUE_STEP = 137.5
PAGE_START = """<!DOCTYPE html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
<title>Coreference</title>
<style>
body { max-width: 46em; margin: 2em auto; padding: 0 1em; font: 1.1em/1.9 sans-serif; }
article { white-space: pre-wrap; overflow-wrap: anywhere; margin-bottom: 2em; }
mark { background: hsl(var(--hue) 80% 86%); border: 1px solid hsl(var(--hue) 50% 55%); border-radius: .3em; }
mark::after { content: attr(data-entity); font-size: .65em; vertical-align: sub; padding: 0 .2em; }
</style>
"""


class MentionBoundary(NamedTuple):
    """The `text` up to where a mention of `entity` opens or closes. The last has no entity."""

    text: str
    entity: int
    opens: bool


def for_terminal(text: str, result: Result) -> str:
    """Each mention gets brackets and its entity's number, so the output can be read without colour."""
    if "rewritten" in result:
        return printable(result["rewritten"].replace("\r\n", "\n")).rstrip("\n")
    shown, styles = Text(), [""]
    for before, entity, opens in _boundaries(text, result):
        shown.append(printable(before.replace("\r\n", "\n")), styles[-1])
        if opens:
            styles.append(COLOURS[(entity - 1) % len(COLOURS)])
            shown.append("[", styles[-1])
        elif entity:
            shown.append(f"]({entity})", styles.pop())
    console = Console(soft_wrap=True)
    with console.capture() as captured:
        console.print(shown, end="")
    return captured.get().rstrip("\n")


def as_page(answers: Iterable[tuple[str, Result]]) -> Iterator[str]:
    yield PAGE_START
    for text, result in answers:
        yield '<article dir="auto">'
        for before, entity, opens in _boundaries(text, result):
            yield html.escape(before)
            if opens:
                yield f'<mark data-entity="{entity}" style="--hue: {entity * HUE_STEP % 360:.0f}">'
            elif entity:
                yield "</mark>"
        yield "</article>\n"
    yield "</html>\n"


def as_conll(answers: Iterable[tuple[str, Result]]) -> Iterator[str]:
    for number, (text, result) in enumerate(answers, start=1):
        found = sorted(_mentions(result["clusters"]))
        mentions, entities = offsets(each[:2] for each in found), np.array([each[2] for each in found], int)
        document = dataclasses.replace(tokenize(text), name=f"text_{number}", mentions=mentions, entities=entities)
        yield from write_conll([document])


def as_rewritten(answers: Iterable[tuple[str, Result]]) -> Iterator[str]:
    """One text is written exactly. Of several, each ends its line."""
    text, count = "", 0
    for count, (_, result) in enumerate(answers, start=1):
        if count > 1 and not text.endswith("\n"):
            yield "\n"
        yield (text := result["rewritten"])
    if count > 1 and not text.endswith("\n"):
        yield "\n"


def _mentions(clusters: Iterable[list[Result]]) -> Iterator[tuple[int, int, int]]:
    return ((each["start"], each["end"], entity) for entity, cluster in enumerate(clusters, 1) for each in cluster)


def _boundaries(text: str, result: Result) -> Iterator[MentionBoundary]:
    """The boundaries of the mentions, in order. Singletons are left out, since they would mark most of the text."""
    found = _mentions(cluster for cluster in result["clusters"] if len(cluster) > 1)
    edges = [
        edge for start, end, entity in found for edge in ((start, True, -end, entity), (end, False, -start, entity))
    ]
    position = 0
    for place, opens, _, entity in sorted(edges):
        yield MentionBoundary(text[position:place], entity, opens)
        position = place
    yield MentionBoundary(text[position:], 0, False)
