"""Speaker attribution by rules: who speaks to whom, in quoted dialogue and in "Name:" transcripts.

A turn is what one person says without interruption. Its speaker comes from a label or from a speech tag such as "said
Nora", and its addressee from a vocative or from "to Paul" (after Muzny et al. 2017). Saved models depend on the output.
"""

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import regex

from zoo.data.coreference.document import Document
from zoo.families.coref.names import PARTICLES, PATRONYMICS, plain
from zoo.families.coref.text import BLANK_LINE, DETERMINERS, KIND, ME, SENTENCE_ENDS, YOU, lay_out, word_set

SPEECH_VERBS = word_set(
    """said says say asked asks replied replies answered answers cried cries exclaimed added adds continued shouted
    shouts whispered whispers murmured muttered remarked observed returned rejoined responded repeated inquired
    enquired demanded called began declared explained explains insisted protested suggested told tells admitted agreed
    announced urged interrupted interposed pursued resumed retorted snapped sighed laughed sobbed gasped growled
    grumbled yelled screamed stammered pleaded begged warned promised thought wrote writes noted stated recalled
    recalls concluded argued went offered ordered mumbled wondered complained confessed texted commented mused
    ventured assented echoed quoth"""
)
SUBJECTS = word_set("he she i they we you")
BEFORE_VERB = word_set("had has have then also once again just now later would")
# A line that starts with one of these and a colon is a heading or a field, and not a turn.
HEADINGS = word_set(
    """note notes warning caution tip example subject to from cc bcc re date time title location source sources update
    edit summary abstract step ps p.s nb agenda topic problem solution result results error status reason address
    email phone tel http https attendees present action conclusion background introduction chapter figure image table
    pros cons"""
)
LABEL = regex.compile(
    r"""(?: (?P<line> ^[^\S\n]*+ (?:[-*>]++[ ]*+)? (?:[\[(]?\d[\d:/., -]{3,24}+(?i:[ap]m\b)?[\])]?[ -]*+)? )
    | (?<=[.!?][ ]) )
    \**+ (?P<name> \p{L}[\p{L}\p{M}\d'\u2019./_-]{0,30}+ (?:[ ][\p{L}\d][\p{L}\p{M}\d'\u2019./-]{0,30}+){0,4}+ )
    (?:[ ]?[(\[][^()\[\]\n]{1,40}+[)\]])? \**+ [ ]{0,12}+: \**+ (?=\s)""",
    regex.VERBOSE | regex.MULTILINE,
)
CLOSING_MARKS, PAUSES = word_set("\" ' \u201d \u2019 ''"), word_set(", ; : -- \u2014 ...")
GREETINGS = word_set("hi hello hey dear thanks oh o sorry morning evening goodbye bye")
INTERJECTIONS = word_set(
    """yes no well now why ah so then but and okay ok please look listen come sure right yeah yep good great fine
    indeed however actually besides anyway first also still here there what um uh alas nay really today tomorrow
    yesterday"""
)
TAG_WORDS, VOCATIVE_WORDS = 8, 4
# With more narration than this between two turns, they are not one conversation.
MAX_NARRATION = 40


@dataclass
class Turn:
    """`speaker` and `addressee` are the first tokens of their mentions, or -1."""

    parts: list[range]
    speaker: int = -1
    addressee: int = -1
    label: range | None = None
    conversation: int = 0
    # Whether it follows the previous turn with nothing between them but their speech tags.
    replies: bool = False
    # Whether the previous turn's speaker may be going on, which a text without line breaks does not show.
    may_continue: bool = False


class Dialogue(NamedTuple):
    """`turn` has each token's index into `turns`, or -1 in narration."""

    turns: list[Turn]
    turn: np.ndarray


def find_dialogue(document: Document) -> Dialogue:
    words, layout = document.words(), lay_out(document)
    lines = np.searchsorted([found.start() for found in regex.finditer("[\r\n]", document.text)], document.tokens[:, 0])
    # In wrapped text, only a blank line starts a new paragraph.
    after_break = np.flatnonzero(np.diff(lines))
    is_wrapped = sum(words[token][-1].isalnum() for token in after_break) > len(after_break) / 3
    reader = _QuotationReader(words, layout.sentence.tolist(), (layout.paragraph if is_wrapped else lines).tolist())
    labelled = list(labelled_turns(document, words))
    turns, turn = labelled + reader.turns(layout.segment), np.full(len(words), -1)
    for number, each in enumerate(turns):
        for part in each.parts:
            turn[part.start : part.stop] = number
        if each.addressee < 0:
            each.addressee = next(itertools.chain(*(_vocatives(words, part) for part in each.parts)), -1)
    return Dialogue(turns, turn)


def labelled_turns(document: Document, words: Sequence[str]) -> Iterator[Turn]:
    found = [each for each in LABEL.finditer(document.text) if each["name"].split()[0].lower() not in HEADINGS]
    names = [each["name"] for each in found]
    repeated = {name for name, group in itertools.groupby(sorted(names)) if len(list(group)) > 1}
    labels = [each for each in found if _is_label(each["name"], each["line"] is not None, each["name"] in repeated)]
    if not labels or labels[0]["line"] is None:
        return
    ends = [each.start() for each in labels[1:]] + [len(document.text)]
    for index, label in enumerate(labels):
        # A label that never comes again may be a heading, so it governs only its own paragraph.
        if label["name"] not in repeated and (blank := BLANK_LINE.search(document.text, label.end() + 4, ends[index])):
            ends[index] = blank.start()
    places = [(*label.span("name"), label.end(), end) for label, end in zip(labels, ends, strict=True)]
    bounds = np.searchsorted(document.tokens[:, 0], places).tolist()
    # A glossary or a form has labels too, but nobody in it says "I" or "you".
    openings = (word for *_, start, stop in bounds for word in words[start : min(stop, start + MAX_NARRATION)])
    if any(KIND.get(word.lower()) in (ME, YOU) for word in openings):
        for number, (first, after, start, stop) in enumerate(bounds):
            if first < after:
                yield Turn([range(start, stop)], first, label=range(first, after), replies=number > 0)


def _is_label(name: str, starts_line: bool, is_repeated: bool) -> bool:
    parts = name.split()
    if all(part[0].isupper() or part[0].isdigit() or plain(part) in (*PATRONYMICS, *PARTICLES) for part in parts):
        return name[0].isupper() or starts_line
    return starts_line and (len(parts) == 1 or (is_repeated and len(parts) == 2 and parts[1] not in SPEECH_VERBS))


def _vocatives(words: Sequence[str], part: range) -> Iterator[int]:
    """The first token of each name that punctuation or a greeting sets apart, as in "Come here, Paul."."""
    for is_name, group in itertools.groupby(part, lambda token: words[token][0].isupper() and words[token] != "I"):
        run = list(group)
        greeted = plain(words[run[0]]) in GREETINGS and len(run) > 1
        first, after = run[1] if greeted else run[0], run[-1] + 1
        if not is_name or after - first > VOCATIVE_WORDS:
            continue
        before = words[first - 1].lower() if first > part.start else "."
        following = words[after] if after < part.stop else "."
        opens = before in SENTENCE_ENDS or not before[0].isalnum()
        if ((before == "," or before in GREETINGS) and (following in SENTENCE_ENDS or following == ",")) or (
            opens and following in (",", "!") and plain(words[first]) not in GREETINGS | INTERJECTIONS
        ):
            yield first


class _QuotationReader:
    """Groups quotations into turns, and reads their speech tags."""

    def __init__(self, words: Sequence[str], sentences: Sequence[int], paragraphs: Sequence[int]) -> None:
        self.words, self.sentences, self.paragraphs = words, sentences, paragraphs
        self.lower = [word.lower() for word in words]

    def turns(self, segments: np.ndarray) -> list[Turn]:
        edges = [*np.flatnonzero(np.diff(segments, prepend=-1)).tolist(), len(segments)]
        quotes = [range(*pair) for pair in itertools.pairwise(edges) if segments[pair[0]] % 2]
        quotes = [quote for quote in quotes if self._is_speech(quote)]
        turns: list[Turn] = []
        has_paragraphs = bool(quotes) and self.paragraphs[-1] > self.paragraphs[0]
        was_tagged = False
        for index, quote in enumerate(quotes):
            gap = range(quotes[index - 1].stop if index else 0, quote.start)
            after = range(quote.stop, quotes[index + 1].start if index + 1 < len(quotes) else len(self.words))
            tag_after = self._tag_after(quote, after)
            # The number of sentences in the gap, apart from the one with the previous quotation's tag.
            narration = len({self.sentences[token] for token in gap}) - (1 if was_tagged else 0)
            tag_before = self._tag_before(gap) if narration > 0 else None
            is_inline = bool(turns) and self.paragraphs[gap.start - 1] == self.paragraphs[quote.start]
            is_split = was_tagged and not narration and self.words[gap.stop - 1] in PAUSES
            is_unclosed = bool(turns) and not gap and self.words[gap.start - 1] not in CLOSING_MARKS
            may_continue = is_inline and bool(gap) and not (tag_after or tag_before)
            was_tagged = bool(tag_after)
            if is_split or is_unclosed or (may_continue and has_paragraphs and narration < 2):
                turns[-1].parts.append(quote)
                if turns[-1].speaker < 0 and tag_after:
                    turns[-1].speaker, turns[-1].addressee = tag_after
                continue
            replies = bool(turns) and not may_continue and narration <= (1 if tag_before else 0)
            conversation = (turns[-1].conversation if turns else 1) + (1 if len(gap) > MAX_NARRATION else 0)
            speaker, addressee = tag_after or tag_before or (-1, -1)
            turns.append(Turn([quote], speaker, addressee, None, conversation, replies, may_continue))
        return turns

    def _is_speech(self, quote: range) -> bool:
        """A title or a term in quotation marks is not."""
        inside = self.lower[quote.start + 1 : quote.stop - 1]
        return bool(inside) and (not inside[-1][0].isalnum() or any(KIND.get(word) in (ME, YOU) for word in inside))

    def _tag_after(self, quote: range, after: range) -> tuple[int, int] | None:
        """The speaker and addressee in "said Nora" or "Nora said to Paul"."""
        start = after.start + (1 if after and self.words[after.start] in PAUSES else 0)
        if start >= after.stop or self.paragraphs[start] != self.paragraphs[quote.stop - 1]:
            return None
        clause = list(itertools.takewhile(self._in_clause, range(start, min(after.stop, start + TAG_WORDS))))
        verb = next((token for token in clause if self.lower[token] in SPEECH_VERBS), None)
        ending = self.words[quote.stop - 2]
        if verb is None:
            # After a comma, a tag may have any verb.
            is_tag = ending == "," and clause and (self.lower[start] in SUBJECTS or self.words[start].istitle())
            return (start, -1) if is_tag else None
        if ending != "," and verb > start and self.words[start][0].isupper():
            # This may be a new sentence, which introduces the next quotation or reports other speech.
            rest = [token for token in after[:MAX_NARRATION] if self.sentences[token] == self.sentences[verb]]
            is_sentence = ending == "." or self.lower[start] in SUBJECTS - {"i"}
            if self.words[rest[-1]] in PAUSES or verb > start + VOCATIVE_WORDS or (is_sentence and rest[-1] > verb + 2):
                return None
        if verb == start:
            return (verb + 1, self._addressee(verb + 1, after.stop)) if verb + 1 in clause else None
        return None if self.lower[start] in ("and", "but", "as", "when") else (start, self._addressee(verb, after.stop))

    def _tag_before(self, gap: range) -> tuple[int, int] | None:
        """The speaker and addressee in 'Nora turned and said to Paul, "'."""
        if not (self.words[gap.stop - 1] in PAUSES or self.lower[gap.stop - 1] in SPEECH_VERBS):
            return None
        sentence = [token for token in gap[-MAX_NARRATION:] if self.sentences[token] == self.sentences[gap.stop - 1]]
        verb = next((token for token in sentence[:0:-1][:TAG_WORDS] if self.lower[token] in SPEECH_VERBS), None)
        if verb is None:
            return None
        first = verb - 1
        while first > sentence[0] and (self.lower[first] in BEFORE_VERB or self.lower[first].endswith("ly")):
            if self.words[first][0].isupper():
                break
            first -= 1
        if self.lower[first] in ("and", "but", ","):
            # The verb shares the subject of the sentence.
            first = sentence[0]
        elif self.words[first][0].isupper() and self.lower[first] not in SUBJECTS:
            while first > sentence[0] and (self.words[first - 1][0].isupper() or self.lower[first - 1] in PATRONYMICS):
                first -= 1
            if self.lower[first] in INTERJECTIONS and first + 1 < verb:
                first += 1
        elif self.lower[first] not in SUBJECTS:
            nearby = range(first, max(sentence[0], first - VOCATIVE_WORDS) - 1, -1)
            first = next((token for token in nearby if self.lower[token] in DETERMINERS), sentence[0])
        return first, self._addressee(verb, gap.stop)

    def _addressee(self, verb: int, stop: int) -> int:
        if self.lower[verb] in ("told", "tells", "asked", "asks") and verb + 1 < stop and self._in_clause(verb + 1):
            return verb + 1
        clause = itertools.takewhile(self._in_clause, range(verb, min(stop - 1, verb + VOCATIVE_WORDS)))
        return next((token + 1 for token in clause if self.lower[token] == "to"), -1)

    def _in_clause(self, token: int) -> bool:
        return self.words[token] not in PAUSES and self.words[token] not in SENTENCE_ENDS
