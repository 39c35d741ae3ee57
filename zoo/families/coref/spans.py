"""Rules for the edges of mentions: emoji are outside them, and labels, titled names and coordinations are whole."""

from collections.abc import Iterator, Sequence

import numpy as np
import regex

from zoo.data.coreference.document import Document, Span
from zoo.families.coref.speakers import INTERJECTIONS, labelled_turns
from zoo.families.coref.text import AFTER_HEAD, KIND, tokenize
from zoo.families.coref.traits import core_of

ONE_EMOJI = (
    r"(?:[#*\d]\ufe0f?\u20e3|[\p{Extended_Pictographic}\p{Regional_Indicator}\p{Emoji_Modifier}]"
    r"[\ufe0e\ufe0f\u200d\U000e0020-\U000e007f]*+)"
)
EMOJI = regex.compile(rf"{ONE_EMOJI}(?: ?{ONE_EMOJI})*+")
NAME_WORD = r"\p{Lu}[\p{L}\p{M}]++(?:-\p{L}++)?"
NAME_WORDS = rf"{NAME_WORD}(?: {NAME_WORD}){{0,3}}"
HONORIFIC = r"(?:Encik|En\.|Puan|Pn\.|Cik|Tuan|Haji|Hajj?ah|Datuk|Dato['\u2019]?|Datin|Tan Sri|Cikgu|Ustaz(?:ah)?)"
PATRONYMIC = rf" (?:bin|bint[ie]?|bte?\.?|ibn|a/[lp]|[sd]/o) {NAME_WORDS}"
# At the start of a sentence, any word has a capital.
NOT_A_NAME = r"(?!(?:When|While|After|Before|If|As|But|And|Then|Yesterday|Today|Later|Dear|Hi|Hello|Ask|Tell|For|To) )"
WHOLE_NAME = regex.compile(
    rf"\b(?:(?:{HONORIFIC} ){{1,3}}{NAME_WORDS}(?:{PATRONYMIC})?|{NOT_A_NAME}{NAME_WORDS}{PATRONYMIC})"
)


def without_emoji(document: Document) -> Document:
    """The document with spaces for its emoji. One that seems to end a sentence becomes a full stop."""
    text = document.text

    def blank(found: regex.Match[str]) -> str:
        before, after = text[max(0, found.start() - 2) : found.start()].rstrip(), text[found.end() : found.end() + 2]
        ends_sentence = before[-1:].isalnum() and after.lstrip()[:1].isupper()
        return (" ." if ends_sentence else "").rjust(len(found[0]))[-len(found[0]) :]

    plain = EMOJI.sub(blank, text)
    return document if plain == text else tokenize(plain)


def whole_spans(document: Document) -> list[Span]:
    """The first and last tokens of each speaker's label, and of each name with a Malay honorific or a patronymic."""
    labels = [turn.label for turn in labelled_turns(document, document.words()) if turn.label]
    taken = {token for label in labels for token in label}
    places = [found.span() for found in WHOLE_NAME.finditer(document.text)]
    names = [range(*bounds) for bounds in np.searchsorted(document.tokens[:, 0], places).tolist()]
    return [(span[0], span[-1]) for span in labels + [name for name in names if name and taken.isdisjoint(name)]]


def one_for_each_head(words: Sequence[str], spans: Sequence[Span]) -> list[Span]:
    """Of spans such as "a friend" and "a friend from Leeds", the first in `spans`, where the best come first."""
    kept: dict[object, Span] = {}
    for first, last in spans:
        core = core_of(words, first, last)
        is_list = any(words[token] in ("and", "or", "&") for token in core)
        is_list |= core.stop < last and words[core.stop] == "," and "and" in words[core.stop : min(last, core.stop + 5)]
        kept.setdefault((first, last) if is_list else core[-1], (first, last))
    return list(kept.values())


def with_coordinations(words: Sequence[str], spans: Sequence[Span]) -> list[Span]:
    """A list takes the place of a span that has only its last items."""
    lists = {last: first for first, last in sorted(coordinations(words, spans), reverse=True)}
    kept = [
        (first, last)
        for first, last in spans
        if not (lists.get(last, first) < first and words[first - 1] == "," and "and" in words[first:last])
    ]
    return [*kept, *((first, last) for last, first in lists.items())]


def coordinations(words: Sequence[str], spans: Sequence[Span]) -> Iterator[Span]:
    """Each list of mentions that "and" joins, such as "Lena, Omar and their mother"."""
    earliest = {last: first for first, last in sorted(spans, reverse=True)}
    furthest = dict(sorted(spans))
    for joint, word in enumerate(words):
        if word not in ("and", "&") or joint + 1 not in furthest or not joint:
            continue
        has_comma = words[joint - 1] == ","
        if (first := earliest.get(joint - (2 if has_comma else 1))) is None:
            continue
        items = 2
        while first > 1 and words[first - 1] == "," and (before := earliest.get(first - 2)) is not None:
            opening = words[before].lower()
            # "In Paris, Lena and Omar" is a list of two.
            is_fronted = before > 0 and words[before - 1].istitle() and words[before - 1].lower() in AFTER_HEAD
            if is_fronted or opening in INTERJECTIONS or (opening in KIND and before == first - 2):
                break
            first, items = before, items + 1
        # A comma before the "and" of two items joins clauses.
        if items > 2 or not has_comma:
            yield first, furthest[joint + 1]
