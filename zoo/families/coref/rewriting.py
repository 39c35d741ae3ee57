"""Replacing each third-person pronoun by its entity's best name, and changing nothing else."""

import itertools
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np
import regex

from zoo.data.coreference.document import Document, Span, groups
from zoo.families.coref.names import PARTICLES, PATRONYMICS, TITLES, usual_genders
from zoo.families.coref.spans import EMOJI
from zoo.families.coref.speakers import find_dialogue
from zoo.families.coref.text import AFTER_HEAD, DETERMINERS, HE, KIND, ME, SHE, THEY, WE, YOU, normalize_word, word_set
from zoo.families.coref.traits import QUANTIFIERS, is_plural_noun

# The least confidence at which a pronoun is replaced.
SURE = 0.8
# "Her" is an object or a possessive by the probability that a longer mention starts with it. Between these, it is left.
OBJECT_BELOW, POSSESSIVE_ABOVE = 0.2, 0.5
MAX_NAME_TOKENS = 12
PERSONAL, POSSESSIVE = word_set("he him she her it they them"), word_set("his hers its their theirs")
# No noun phrase goes on with one of these after "her".
AFTER_OBJECT = (
    DETERMINERS - {"every"}
    | AFTER_HEAD
    | word_set(
        """and or but if when while because so up down out off over into through again too yet how what why whether
        not is was are were has had will would there here away yesterday today tomorrow tonight before after since
        until anymore"""
    )
)
ADVERBS = word_set("not n't never always already just also still often really rather probably all both ever only")
PARTICIPLES = word_set(
    """been gone done seen made had got gotten taken given known left lost found told said thought brought bought
    heard kept met paid sent spent won written forgotten eaten fallen felt held built caught taught sold slept spoken
    chosen broken begun grown shown driven drawn thrown worn stolen hidden understood meant sat stood flown better"""
)
# These read the same after "had" and after "would".
UNCHANGING_VERBS = word_set("come become run put let cut hit read set shut hurt quit")
# A verb in one of these forms agrees with any subject.
NUMBERLESS_VERBS = PARTICIPLES | word_set(
    "will would can could may might must shall should did 'll 'd ca wo went came saw took gave ran knew wrote spoke ate"
)
AUXILIARIES = word_set("is was are were do does did has have had will would can could should n't")
NUMBERS = word_set("two three four five six seven eight nine ten twelve twenty hundreds thousands")
GIVING_VERBS = word_set("give gives gave offer offers offered hand hands handed lend lends lent owe owes owed")
BRINGING_VERBS = word_set("drive drives drove take takes took walk walks walked bring brings brought send sends sent")
EXPANSIONS = {"'ll": "will", "'re": "are", "'ve": "have"}
# Part of a compound, an address or "he/she".
ATTACHED = regex.compile(r"[\w@#/\\=]|(?<=\w)[-.](?=\w)")


class Resolution(NamedTuple):
    """A document with its entities, and what rewriting needs to know besides."""

    document: Document
    # For each mention's offsets, the probability that it is linked to the right name or noun.
    confidence: Mapping[Span, float]
    # For each token, the probability that a mention of several tokens starts there.
    opens_phrase: np.ndarray
    # Whether a word that has a capital is usually written without one.
    is_common: Callable[[str], bool] | None = None


class Replacement(NamedTuple):
    """`text` takes the place of the characters from `start` to `end`. `pronoun` and `name` are indexes of mentions."""

    start: int
    end: int
    text: str
    pronoun: int
    name: int


def rewrite(resolution: Resolution) -> str:
    text, parts, position = resolution.document.text, [], 0
    for start, end, new, *_ in replacements(resolution):
        parts += [text[position:start], new]
        position = end
    return "".join(parts) + text[position:]


def replacements(resolution: Resolution) -> Iterator[Replacement]:
    return _Rewriter(resolution).replacements()


def _is_participle(word: str) -> bool:
    return word in PARTICIPLES or (word.endswith("ed") and not word.endswith("eed") and len(word) > 3)


class _Rewriter:
    def __init__(self, resolution: Resolution) -> None:
        self.resolution, self.document = resolution, resolution.document
        self.text, self.words = self.document.text, self.document.words()
        # Two empty words stand for the end of the text, and for its start.
        self.lower = [*map(normalize_word, self.words), "", ""]
        self.tokens, self.spans = self.document.tokens.tolist(), self.document.token_spans().tolist()
        self.turn = find_dialogue(self.document).turn.tolist()
        self.apostrophe = "\u2019" if self.text.count("\u2019") > self.text.count("'") else "'"
        self.starts = {*self.document.sentences.tolist()}
        self.starts |= {token + 1 for token, word in enumerate(self.words) if not word[-1].isalnum() and word != ","}
        self.inside_sentences = {word for token, word in enumerate(self.words) if token not in self.starts}
        self.entity_ending = dict(zip((last for _, last in self.spans), self.document.entities.tolist(), strict=True))
        # What has been put in the place of each pronoun, for names such as "his sister".
        self.done: dict[int, str] = {}

    def replacements(self) -> Iterator[Replacement]:
        names = dict(pair for members in groups(self.document.entities) for pair in self._best_names(members))
        for mention, span in enumerate(map(tuple, self.document.mentions.tolist())):
            token, last = self.spans[mention]
            if token != last or mention not in names or self.resolution.confidence[span] < SURE:
                continue
            if self._is_replaceable(token) and (found := self._replacement(token, self._phrase(names[mention]))):
                end, self.done[token] = found
                yield Replacement(span[0], end, self._with_case(self.done[token], token), mention, names[mention])

    def _best_names(self, members: Sequence[int]) -> Iterator[tuple[int, int]]:
        """Each pronoun with the fullest proper name before it, or else with the entity's first noun phrase."""
        best, best_size = None, -1
        for mention in members:
            first, last = self.spans[mention]
            if first == last and self.lower[first] in KIND:
                if best is not None:
                    yield mention, best
            elif (size := self._name_size(self._phrase(mention))) > best_size:
                best, best_size = mention, size

    def _name_size(self, phrase: range) -> int:
        """The number of words in a proper name, without its titles. It is 0 for any other phrase."""
        words = [token for token in phrase if self.words[token][0].isalpha()]
        named = [token for token in words if self._is_proper(token) and self.lower[token].rstrip(".") not in TITLES]
        glue = {"the", "of", "and", *PARTICLES, *PATRONYMICS}
        is_name = all(
            self.words[token][0].isupper() or self.lower[token] in glue or len(self.words[token]) == 1
            for token in words
        )
        return len(named) if is_name else 0

    def _is_proper(self, token: int) -> bool:
        return self.words[token][0].isupper() and self.lower[token] not in DETERMINERS and self.lower[token] not in KIND

    def _phrase(self, mention: int) -> range:
        """A mention's tokens without any clause or aside that follows its head."""
        first, last = self.spans[mention]
        inside = self.lower[first : last + 1]
        is_list = "and" in inside and not {"who", "which", "that", "("} & set(inside)
        for token in range(first + 1, last + 1):
            word, is_named = self.lower[token], self.words[token - 1][0].isupper() and self.words[last][0].isupper()
            if word == "of" or (word == "," and is_list) or (word.isalpha() and is_named and word != "who"):
                continue
            if word in AFTER_HEAD or word in ("named", "called", "known"):
                # A participle goes with what follows it, as in "a tool used by masons".
                is_participle = (
                    token > first + 2 and self.words[token - 1].islower() and _is_participle(self.lower[token - 1])
                )
                last = token - (2 if is_participle else 1)
                break
        return range(first, last if last > first and self.lower[last] == "'s" else last + 1)

    def _is_replaceable(self, token: int) -> bool:
        word, (start, end), following = self.lower[token], self.tokens[token], self.lower[token + 1]
        if word not in PERSONAL | POSSESSIVE or following == "who":
            return False
        if (start and ATTACHED.match(self.text, start - 1)) or ATTACHED.match(self.text, end):
            return False
        if self.words[token] == "IT" and not self._is_shouted(token):
            return False
        # "Gave them their tea" would have the same name twice in a row.
        if word in {*POSSESSIVE, "her"} and self.entity_ending.get(token - 1) == self.entity_ending[token]:
            return False
        # "He or she", and a question tag such as ", isn't it?"
        is_pair = any(self.lower[token + step] == "or" and self.lower[token + 2 * step] in KIND for step in (-1, 1))
        is_tag = (
            following == "?" and self.lower[token - 1] in AUXILIARIES and "," in self.lower[max(0, token - 3) : token]
        )
        return not (is_pair or is_tag)

    def _replacement(self, token: int, phrase: range) -> tuple[int, str] | None:
        """The end of what is replaced, and the new text as it would stand inside a sentence."""
        word, end = self.lower[token], self.tokens[token][1]
        if (name := self._name(phrase, token)) is None:
            return None
        head = next((self.lower[at - 1] for at in phrase[1:] if self.lower[at] == "of"), self.lower[phrase[-1]])
        is_plural = KIND[word] == THEY and (
            is_plural_noun(head) or any(self.lower[at] in ("and", "&") for at in phrase)
        )
        if (is_possessive := self._is_possessive(token)) is None:
            return None
        if is_possessive:
            is_bare = name[-1] == "s" and is_plural and is_plural_noun(head)
            return end, name + self.apostrophe + ("" if is_bare else "s")
        verb = self._verb_after(token)
        # A singular "they" takes a plural verb, which a name would not.
        if word == "they" and not is_plural and not (verb in NUMBERLESS_VERBS or verb.endswith("ed")):
            return None
        if expansion := self._expansion(token + 1):
            return self.tokens[token + 1][1], f"{name} {expansion}"
        return end, name

    def _name(self, phrase: range, pronoun: int) -> str | None:
        """The phrase as it refers back to something known, or None if it cannot stand for `pronoun`."""
        opening = self.lower[phrase.start]
        if len(phrase) > MAX_NAME_TOKENS or phrase.stop > pronoun or opening in QUANTIFIERS:
            return None
        parts: list[str] = []
        for token in phrase:
            kind, word = KIND.get(self.lower[token], 0), self.words[token]
            # "My sister" is someone else in another speaker's mouth.
            if kind in (ME, YOU, WE) and self.turn[token] != self.turn[pronoun] and word != "US":
                return None
            if token == phrase.start and opening in ("a", "an"):
                word = "the"
            elif token == phrase.start and self._has_sentence_capital(phrase, pronoun):
                word = word.lower()
            gap = EMOJI.sub("", self.text[self.tokens[token - 1][1] : self.tokens[token][0]])
            parts += [" " if gap and parts else "", self.done.get(token, word)]
        return "".join(parts)

    def _has_sentence_capital(self, phrase: range, pronoun: int) -> bool:
        """Whether the phrase's first capital is only that of a sentence."""
        word, lower = self.words[phrase.start], self.lower[phrase.start]
        if not word.istitle() or word == "I" or phrase.start not in self.starts:
            return False
        if not self._is_proper(phrase.start):
            return True
        if word in self.inside_sentences:
            return False
        if (
            KIND[self.lower[pronoun]] in (HE, SHE)
            or lower in usual_genders()
            or not all(self.words[token].islower() for token in phrase[1:])
        ):
            return False
        if lower in self.inside_sentences or lower in NUMBERS:
            return True
        # Alone, a common word may well be a name, as "Shell" is.
        is_common = self.resolution.is_common
        return is_plural_noun(lower) if len(phrase) == 1 else bool(is_common and is_common(word))

    def _is_possessive(self, token: int) -> bool | None:
        """None if it cannot be told."""
        if self.lower[token] != "her":
            return self.lower[token] in POSSESSIVE
        following, probability = self.lower[token + 1], self.resolution.opens_phrase[token]
        if following == "own":
            return True
        if self._is_receiver(token):
            return False
        if (
            following in AFTER_OBJECT
            or following in KIND
            or not (following[:1].isalnum() or probability > POSSESSIVE_ABOVE)
        ):
            return False
        return None if OBJECT_BELOW <= probability <= POSSESSIVE_ABOVE else bool(probability > POSSESSIVE_ABOVE)

    def _is_receiver(self, token: int) -> bool:
        """As in "Ben gave her flowers" and "Ben drove her home", where a noun follows an object."""
        verb, subject = self.lower[token - 1], self.entity_ending.get(token - 2)
        if subject == self.entity_ending[token]:
            return False
        rest = list(
            itertools.takewhile(
                lambda word: word.isalnum() and word not in ("and", "but"), self.lower[token + 1 : token + 8]
            )
        )
        if verb in BRINGING_VERBS:
            return rest[:1] == ["home"]
        # In "gave her flowers to Ann" and "gave her aunt a hat", the receiver is someone else.
        return (
            subject is not None
            and verb in GIVING_VERBS
            and not any(word in ("to", "away", "back") or word in DETERMINERS for word in rest)
        )

    def _expansion(self, token: int) -> str | None:
        """The word for a contraction that a name cannot carry. "'s" stays, since any name can."""
        if self.lower[token] != "'d":
            return EXPANSIONS.get(self.lower[token])
        verb = self._verb_after(token)
        if verb in UNCHANGING_VERBS:
            return None
        return "had" if _is_participle(verb) else "would"

    def _verb_after(self, token: int) -> str:
        return next((word for word in self.lower[token + 1 : token + 5] if word not in ADVERBS), "")

    def _is_shouted(self, token: int) -> bool:
        nearby = "".join(self.words[max(0, token - 2) : token + 3])
        return nearby.isupper() and len(nearby) > len(self.words[token]) + 2

    def _with_case(self, new: str, token: int) -> str:
        if self.words[token].isupper() and self._is_shouted(token):
            return new.upper()
        # A name such as "iPhone" keeps its own case.
        return new[0].upper() + new[1:] if self.words[token][0].isupper() and new.split()[0].islower() else new
