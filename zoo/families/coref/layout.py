"""From raw text to tokens, quotations, sentences and passages. Saved models rely on exactly these."""

import dataclasses
import itertools
from typing import NamedTuple

import numpy as np
import regex

from zoo.data.coreference.document import Document, offsets
from zoo.errors import ZooError
from zoo.families.coref.english import ABBREVIATIONS

LETTER = r"[\p{L}\p{M}\p{N}]"
TOKEN = regex.compile(
    rf"""(?i:{"|".join(ABBREVIATIONS.split())})\. | (?:\p{{L}}\.){{2,}}+ | (?!I)\p{{Lu}}\.
    | \d++(?:[.,:]\d++)++
    | (?i:n['\u2019]t | ['\u2019](?:s|re|ve|ll|d|m))(?!{LETTER})
    | (?:(?!(?i:n['\u2019]t)(?!{LETTER})){LETTER})++
    | --++ | \.\.++ | `` | '' | [^\s\p{{Cc}}\p{{Cf}}][\p{{M}}\p{{Emoji_Modifier}}]*+""",
    regex.VERBOSE,
)
BLANK_LINE = regex.compile(r"(?:\r\n|\r(?!\n)|\n)[^\S\r\n]*+[\r\n]|\u2029")
SENTENCE_ENDS, BEFORE_CLOSING = {".", "!", "?"}, {".", ",", "!", "?", ";", "--", "\u2014"}
PASSAGE_WORDS = 160


class Layout(NamedTuple):
    """For each token: its sentence, its paragraph, and its stretch, which is odd inside a quotation."""

    sentence: np.ndarray
    paragraph: np.ndarray
    stretch: np.ndarray


def tokenize(text: str) -> Document:
    nothing = np.zeros(0, np.int64)
    document = Document(
        "text", text, offsets(each.span() for each in TOKEN.finditer(text)), nothing, offsets(()), nothing
    )
    return dataclasses.replace(document, sentences=np.flatnonzero(np.diff(lay_out(document).sentence, prepend=-1)))


def retokenize(document: Document) -> Document:
    """The document as it would be read from its bare text, without what its file says of tokens and tags."""
    own = dataclasses.replace(tokenize(document.text), name=document.name)
    return with_words(dataclasses.replace(own, mentions=document.mentions, entities=document.entities))


def with_words(document: Document) -> Document:
    """The document, once it is sure that each mention touches a token."""
    if len(empty := document.mentions[np.diff(document.token_spans())[:, 0] < 0].tolist()):
        raise ZooError(f"In {document.name}, the mention {tuple(empty[0])} has no word. Offsets count characters.")
    return document


def lay_out(document: Document) -> Layout:
    """Line breaks count only as blank lines, since most text is either wrapped or not broken at all."""
    text, words = document.text, document.words()
    breaks = [found.start() for found in BLANK_LINE.finditer(text)]
    paragraphs = np.searchsorted(breaks, document.tokens[:, 0])
    begins = (np.diff(paragraphs, prepend=-1) > 0).tolist()
    sentences, stretches = [], []
    sentence, stretch, opened, ended, before = -1, 0, "", False, ""
    for word, (start, end), is_first in zip(words, document.tokens.tolist(), begins, strict=True):
        if is_first and opened:
            stretch, opened = stretch + 1, ""
        free_before, free_after = not text[max(0, start - 1) : start].strip(), not text[end : end + 1].strip()
        if word == '"':
            opens = free_before if free_before != free_after else not opened
            closes = not opens
        else:
            single = word == "\u2018" or (word == "'" and free_before and not free_after)
            opens = word in ("\u201c", "``") or (single and not opened)
            closes = word in ("\u201d", "''") or (
                word in ("\u2019", "'") and opened in ("\u2018", "'") and before in BEFORE_CLOSING
            )
        if opens:
            stretch, opened = stretch + 1 + bool(opened), word
        trails = closes or word in (")", "]")
        sentence += is_first or (ended and not trails and (opens or word[0].isupper() or word[0].isdigit()))
        sentences.append(sentence)
        stretches.append(stretch)
        if closes and opened:
            stretch, opened = stretch + 1, ""
        ended, before = word in SENTENCE_ENDS or (ended and trails), word
    return Layout(np.array(sentences, np.int64), paragraphs, np.array(stretches, np.int64))


def passages(document: Document) -> list[range]:
    """Runs of whole sentences, which are encoded apart. A sentence that is too long for one is cut."""
    ends, cuts = np.append(document.sentences, len(document.tokens)), [0]
    while cuts[-1] < ends[-1]:
        whole = int(ends[np.searchsorted(ends, cuts[-1] + PASSAGE_WORDS, side="right") - 1])
        cuts.append(whole if whole > cuts[-1] else cuts[-1] + PASSAGE_WORDS)
    return list(itertools.starmap(range, itertools.pairwise(cuts)))
