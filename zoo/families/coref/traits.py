"""What rules can tell of each mention: its gender, number and name, and its part in a dialogue.

The decoder keeps these consistent within an entity, and the ranker reads them as features. Saved models depend on them.
"""

import re
from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from zoo.data.coreference.document import Document
from zoo.families.coref.names import PARTICLES, PATRONYMICS, TITLES, Name, by_gender, plain, read_name, usual_genders
from zoo.families.coref.speakers import Dialogue, find_dialogue
from zoo.families.coref.text import AFTER_HEAD, DETERMINERS, HE, IT, KIND, ME, SHE, WE, YOU, word_set

GENDERED_NOUNS = by_gender(
    """man boy gentleman father dad daddy papa son brother husband uncle nephew grandfather grandpa grandson boyfriend
    king prince emperor lord sir lad guy widower stepfather businessman waiter monk""",
    """woman girl lady mother mom mum mommy mummy mama mamma daughter sister wife aunt auntie niece grandmother
    grandma granny granddaughter girlfriend queen princess empress duchess countess madam widow stepmother
    businesswoman waitress actress nun bride mistress maid""",
)
QUANTIFIERS = word_set(
    """someone somebody anyone anybody everyone everybody nobody none one each every any no either neither who whoever
    whom whose which what something anything everything nothing some many few several most all both another others"""
)
IRREGULAR_PLURALS = word_set("people men women children police folk mice geese feet teeth cattle gentlemen data")
# The name after one of these is another name of someone or something that has one already.
ALIAS_CUE = re.compile(
    r"(?:known as|(?:[,(]|also|was|is|been) (?:born|called|nicknamed|dubbed|renamed)"
    r"|\b(?:nee|alias|aka|a\.k\.a|formerly)|(?:pen|stage|real|birth) name(?: of| is| was)?)(?: [\"\u201c])?$"
)
JOINERS = word_set("- / ' \u2019 .")
POSSESSIVES = word_set("'s ' \u2019")
SPEAKS, HEARS = 1, 2
CORE_WORDS, ACRONYM_LETTERS = 12, 5


@dataclass(slots=True)
class Traits:
    """`gender` is certain, and `usual_gender` is a guess from a given name. Each is HE, SHE, IT or 0."""

    kind: int
    gender: int = 0
    usual_gender: int = 0
    is_coordinated: bool = False
    is_plural: bool = False
    has_plural_head: bool = False
    name: Name | None = None
    is_alias: bool = False
    # The turn that it is the speaker or the addressee of, if it has such a `role`.
    turn: int = -1
    role: int = 0
    # Its text, if it is a speaker's label in a transcript.
    label: str = ""
    # The number of tokens between the previous mention and this one.
    gap: int = 0
    sentence: int = 0


class Analysis(NamedTuple):
    """`speakers` and `addressees` have, for each turn, the mention that the text gives as such, or -1."""

    traits: list[Traits]
    dialogue: Dialogue
    speakers: list[int]
    addressees: list[int]


def analyse(document: Document) -> Analysis:
    words, spans = document.words(), [(first, last) for first, last in document.token_spans().tolist()]
    lower, dialogue = list(map(plain, words)), find_dialogue(document)
    starts = {*document.sentences.tolist(), *(token + 1 for token, word in enumerate(words) if not word[-1].isalnum())}
    # A capital at the start of a sentence does not make a name of a word that the text also has in lower case.
    common = {word for word in words if word.islower()}
    common -= {word.lower() for token, word in enumerate(words) if word[0].isupper() and token not in starts}
    known, traits = set(spans), []
    for first, last in spans:
        if first == last and (kind := KIND.get(lower[first], 0)):
            traits.append(Traits(kind, kind if HE <= kind <= IT else 0, is_plural=kind == WE))
        elif _is_coordinated(first, last, lower, known):
            traits.append(Traits(0, is_coordinated=True, is_plural=True))
        else:
            traits.append(_of_noun_phrase(words, lower, first, last, common))
    # Mentions are in order, so the longest one that starts at a token is written last.
    longest = {
        first: index
        for index, ((first, last), each) in enumerate(zip(spans, traits, strict=True))
        if not each.is_coordinated and not (first == last and lower[first] in ("his", "my", "their", "its", "your"))
    }
    for (_, last), (first, _), each in zip(spans, spans[1:], traits[1:], strict=False):
        each.gap = first - last - 1
    sentences = np.searchsorted(document.sentences, [first for first, _ in spans], side="right").tolist()
    for (first, _), sentence, each in zip(spans, sentences, traits, strict=True):
        each.sentence = sentence
        if each.kind in (ME, YOU) and dialogue.turn[first] >= 0:
            each.turn, each.role = int(dialogue.turn[first]), SPEAKS if each.kind == ME else HEARS
    speakers = [longest.get(turn.speaker, -1) for turn in dialogue.turns]
    addressees = [longest.get(turn.addressee, -1) for turn in dialogue.turns]
    for role, mentions in ((HEARS, addressees), (SPEAKS, speakers)):
        for turn, mention in enumerate(mentions):
            if mention >= 0 and not traits[mention].role:
                traits[mention].turn, traits[mention].role = turn, role
    for label, mention in zip((turn.label for turn in dialogue.turns), speakers, strict=True):
        if label and mention >= 0:
            traits[mention].label = " ".join(lower[label.start : label.stop])
    return Analysis(traits, dialogue, speakers, addressees)


def core_of(lower: Sequence[str], first: int, last: int) -> range:
    """A noun phrase's tokens up to its head."""
    last = min(last, first + CORE_WORDS)
    last = next((token - 1 for token in range(first + 1, last + 1) if lower[token] in AFTER_HEAD), last)
    return range(first, last if last > first and lower[last] in POSSESSIVES else last + 1)


def is_plural_noun(word: str) -> bool:
    return word in IRREGULAR_PLURALS or (word.endswith("s") and not word.endswith(("ss", "us", "is", "'s")))


def _is_coordinated(first: int, last: int, lower: Sequence[str], spans: set[tuple[int, int]]) -> bool:
    """Whether it is a list of mentions, and not like "a tall and thin man" or "the son of Tom and Ann"."""
    joint = next((token for token in range(first + 1, last) if lower[token] == "and"), None)
    if joint is None or (joint + 1, last) not in spans:
        return False
    return any((first, token - 1) in spans for token in range(first + 1, joint + 1) if lower[token] in ("and", ","))


def _of_noun_phrase(words: Sequence[str], lower: Sequence[str], first: int, last: int, common: set[str]) -> Traits:
    core = core_of(lower, first, last)
    start, head = core.stop, lower[core[-1]]
    while start > core.start and _is_name_part(words, lower, start - 1, core):
        start -= 1
    is_whole = start == core.start
    if len(core) == 1 and (head in GENDERED_NOUNS or head in QUANTIFIERS or head in TITLES):
        name = None
    elif len(core) == 1 and (head in common or not is_whole):
        name = Name((head,)) if head in usual_genders() else None
    else:
        name = read_name(words[start : core.stop])
    # "Ann Lee and Tom Hay" is nobody's name, even where the two are not mentions.
    if any(lower[token] == "and" and words[token - 1][0].isupper() for token in core[1:]):
        name = None
    # "My friend Tom" has a name to compare. "The Times", "Bank of England" and "IBM" go by other names too.
    is_acronym = len(core) == 1 and words[first].isupper() and len(head) <= ACRONYM_LETTERS
    is_plain = is_whole and not is_acronym and (core.stop > last or not lower[core.stop].isalpha())
    if name and not is_plain and (lower[first] in ("a", "an") or not (name.title or name.father or name.usual_gender)):
        name = None
    if not name:
        is_common = words[core[-1]].islower()
        has_plural_head = is_common and is_plural_noun(head) and not head.endswith(("ics", "series", "species", "news"))
        return Traits(
            0, GENDERED_NOUNS.get(head, 0) if is_common or len(core) == 1 else 0, has_plural_head=has_plural_head
        )
    is_alias = bool(ALIAS_CUE.search(" ".join(lower[max(0, first - 4) : first])))
    gender = name.gender or (0 if is_whole else GENDERED_NOUNS.get(lower[start - 1], 0))
    return Traits(0, gender, name.usual_gender, name=name, is_alias=is_alias)


def _is_name_part(words: Sequence[str], lower: Sequence[str], token: int, core: range) -> bool:
    if words[token][0].isupper():
        return lower[token] not in DETERMINERS and lower[token] not in KIND
    if token in (core.start, core[-1]):
        return lower[token] in TITLES and token < core[-1]
    is_joined = "/" in (lower[token - 1], lower[token + 1])
    return is_joined or any(lower[token] in listed for listed in (JOINERS, PARTICLES, PATRONYMICS))


class Cues(NamedTuple):
    """The columns of the tensor that `cue_tensor` makes. Names are held as ids, and 0 stands for none."""

    gender: Tensor
    usual_gender: Tensor
    is_coordinated: Tensor
    is_plural: Tensor
    has_title: Tensor
    first_name: Tensor
    last_name: Tensor
    role: Tensor
    turn: Tensor
    block: Tensor  # Like `turn`, but turns that may be one speaker's count as one.
    conversation: Tensor
    speaker: Tensor  # The last word of the mention that speaks its turn.
    word: Tensor  # Its own last word.


def cue_tensor(document: Document, analysis: Analysis) -> Tensor:
    """[mentions, the fields of `Cues`]"""
    traits, dialogue, speakers, _ = analysis
    words, numbers = document.words(), dict[Hashable, int]()

    def number(key: Hashable) -> int:
        return numbers.setdefault(key, len(numbers) + 1)

    lower = list(map(plain, words))
    heads = [lower[core_of(lower, first, last)[-1]] for first, last in document.token_spans().tolist()]
    keys = [number(each.kind or (head, each.gender)) for each, head in zip(traits, heads, strict=True)]
    blocks = np.cumsum([not turn.may_continue for turn in dialogue.turns]).tolist()
    rows = []
    for each, head, key in zip(traits, heads, keys, strict=True):
        name, guess, speech = each.name, each.usual_gender, (0, 0, 0, 0, 0)
        if each.role:
            speaker, conversation = speakers[each.turn], dialogue.turns[each.turn].conversation
            speech = (each.role, each.turn, blocks[each.turn], conversation, keys[speaker] if speaker >= 0 else 0)
            if each.kind == ME and speaker >= 0:
                guess = traits[speaker].gender or traits[speaker].usual_gender
        is_plural = each.is_plural or (not each.kind and not name and is_plural_noun(head))
        named = (bool(name.title), number(name.parts[0]), number(name.parts[-1])) if name else (0, 0, 0)
        rows.append((each.gender, guess, each.is_coordinated, is_plural, *named, *speech, key))
    return torch.from_numpy(np.array(rows, np.int64).reshape(-1, len(Cues._fields)))


MENTION_CUES, PAIR_CUES = 11, 39


def mention_cues(cues: Tensor) -> Tensor:
    """[mentions, MENTION_CUES]"""
    own = Cues(*cues.unbind(-1))
    flags = [
        *(gender == kind for gender in (own.gender, own.usual_gender) for kind in (HE, SHE)),
        *(each > 0 for each in (own.is_coordinated, own.is_plural, own.has_title, own.first_name, own.speaker)),
        *(own.role == SPEAKS, own.role == HEARS),
    ]
    return torch.stack(flags, dim=-1)


def pair_cues(own_cues: Tensor, other_cues: Tensor) -> Tensor:
    """[mentions, candidates, PAIR_CUES]"""
    own, other = Cues(*own_cues.unbind(-1)), Cues(*other_cues.unbind(-1))

    def agreement(one: Tensor, another: Tensor) -> tuple[Tensor, Tensor]:
        both = (one > 0) & (another > 0)
        return both & (one == another), both & (one != another)

    guesses = (torch.where(each.gender > 0, each.gender, each.usual_gender) for each in (own, other))
    roles = agreement(own.role, other.role)
    distances = (own.turn - other.turn).abs(), (own.block - other.block).abs()
    flags = [
        *agreement(own.gender, other.gender),
        *agreement(*guesses),
        *agreement(own.first_name, other.first_name),
        *agreement(own.last_name, other.last_name),
        own.is_plural != other.is_plural,
        *(role & (distance == step) for role in roles for distance in distances for step in range(5)),
        *(role & (own.conversation == other.conversation) for role in roles),
        *(role & speakers for role in roles for speakers in agreement(own.speaker, other.speaker)),
        *((own.role == role) & (own.speaker == other.word) for role in (SPEAKS, HEARS)),
        *((other.role == role) & (other.speaker == own.word) for role in (SPEAKS, HEARS)),
    ]
    return torch.stack(flags, dim=-1)
