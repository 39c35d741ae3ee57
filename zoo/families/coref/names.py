"""Personal names: their titles, patronymics and gender, and whether two of them can name one person.

Saved models depend on the word lists here.
"""

import tomllib
import unicodedata
from collections import Counter
from collections.abc import Sequence
from enum import Enum, auto
from functools import cache, lru_cache
from importlib import resources
from typing import NamedTuple

from zoo.families.coref.text import HE, SHE, normalize_word, word_set


def by_gender(male: str, female: str, either: str = "") -> dict[str, int]:
    return {word: kind for kind, listed in ((HE, male), (SHE, female), (0, either)) for word in listed.split()}


# These go before a given name, as in "Encik Ahmad" or "Sir John".
GIVEN_NAME_TITLES = by_gender(
    "encik en tuan haji pak bapak pakcik abang tun sir uncle brother king prince sultan sheikh emperor pope",
    "puan pn cik hajah hajjah ibu bu makcik mak kak kakak datin toh dame aunt auntie aunty sister queen princess",
    "datuk dato dato' seri sri tengku tunku saint st cikgu ustaz ustazah cousin",
)
TITLES = GIVEN_NAME_TITLES | by_gender(
    "mr mister master lord monsieur herr signor señor shri father",
    "mrs ms miss mistress madam madame mdm mme mademoiselle lady frau signora señora smt mother",
    "dr doctor prof professor captain capt colonel col general gen major lieutenant lt sergeant sgt inspector officer "
    "judge justice rev reverend president minister senator sen governor gov mayor chancellor secretary nurse coach",
)
# "Son of" and "daughter of". What follows is the father's name.
PATRONYMICS = by_gender("bin ibn a/l s/o", "binti binte bint bte bt a/p d/o", "anak")
EPITHETS = word_set("poor old young little dear dearest big")
PARTICLES = word_set("al el de del della der den da di dos du la le van von")
NICKNAME_GROUPS = """elizabeth eliza liz lizzy lizzie beth betty bess bessie betsy, margaret meg maggie peggy madge,
    catherine katherine kate katie kitty cathy kathy, william bill billy will willie, robert bob
    bobby rob, richard dick rick, james jim jimmy jamie, john jack johnny, lawrence larry, edward
    ned ted teddy eddie, thomas tom tommy, michael mike mick, joseph joe joey, henry harry hal,
    charles charlie chuck, anthony tony, andrew andy, david dave, stephen steven steve, nicholas
    nick, susan sue susie, mary molly polly, sarah sally, rebecca becky, jennifer jenny, frances
    fanny, ann anne annie nancy, eleanor ellen helen nell nelly, dorothy dolly dot, muhammad
    mohammad mohammed mohamed mohamad mohd"""
NICKNAMES = tuple(map(word_set, NICKNAME_GROUPS.split(",")))


class NameList(NamedTuple):
    female: list[str]
    male: list[str]
    family: list[str]


@cache
def name_lists(part: str) -> dict[str, NameList]:
    """Each culture's names, in the part "known" or "held_out"."""
    content = resources.files(__package__).joinpath("name_lists.toml").read_text(encoding="utf-8")
    return {
        culture: NameList(**{key: [name.replace("_", " ") for name in names.split()] for key, names in lists.items()})
        for culture, lists in tomllib.loads(content)[part].items()
    }


@cache
def usual_genders() -> dict[str, int]:
    return {
        name.lower(): gender
        for lists in name_lists("known").values()
        for gender, names in ((HE, lists.male), (SHE, lists.female))
        for name in names
    }


@cache
def telling_endings() -> dict[str, int]:
    """The last letters of given names that nearly always go with one gender, such as "ah" and "ul"."""
    counts = Counter((name[-size:], gender) for name, gender in usual_genders().items() for size in (2, 3))
    return {
        ending: gender
        for (ending, gender), count in counts.items()
        if count >= 3 + 5 * counts[ending, HE if gender == SHE else SHE]
    }


class Name(NamedTuple):
    """`parts` are the words of a name without its titles. `gender` is what a title or a patronymic says, or 0."""

    parts: tuple[str, ...]
    father: tuple[str, ...] = ()
    title: str = ""
    gender: int = 0

    @property
    def is_surname(self) -> bool:
        """As in "Mr. Lee", which says nothing of the given name."""
        return len(self.parts) == 1 and bool(self.title) and self.title not in GIVEN_NAME_TITLES

    @property
    def usual_gender(self) -> int:
        if self.is_surname:
            return 0
        known = usual_genders()
        # A Chinese or Korean given name has two words, and may follow the family name.
        return known.get(self.parts[0]) or known.get(" ".join(self.parts[-2:]), 0)

    @property
    def gender_by_ending(self) -> int:
        """A weak guess, for a name that is in no list."""
        endings, given = telling_endings(), self.parts[0]
        return 0 if self.is_surname else endings.get(given[-3:]) or endings.get(given[-2:], 0)


def plain(word: str) -> str:
    """A word in lower case, without accents or a full stop."""
    word = normalize_word(word).rstrip(".") or word
    if word.isascii() or word in TITLES:
        return word
    return "".join(letter for letter in unicodedata.normalize("NFD", word) if not unicodedata.combining(letter))


def read_name(words: Sequence[str]) -> Name | None:
    """The name in the words of one, such as ["Encik", "Ahmad", "bin", "Ismail"]."""
    joined = " ".join(plain(word) for word in words if word not in ("-", ".", "'", "\u2019"))
    parts, father, gender = joined.replace(" / ", "/").split(), list[str](), 0
    if len(parts) > 1 and parts[0] in EPITHETS:
        parts = parts[1:]
    if at := next((at for at, part in enumerate(parts[1:-1], 1) if part in PATRONYMICS), 0):
        parts, father, gender = parts[:at], parts[at + 1 :], PATRONYMICS[parts[at]]
    # A last word is a name even if it can be a title, as in "Dr. King".
    titles = [at for at, part in enumerate(parts[:-1]) if part in TITLES]
    gender = gender or next((TITLES[parts[at]] for at in titles if TITLES[parts[at]]), 0)
    title, parts = (parts[titles[-1]], parts[titles[-1] + 1 :]) if titles else ("", parts)
    own, father = ([part for part in each if part not in PARTICLES] or each for each in (parts, father))
    return Name(tuple(own), tuple(father), title, gender) if own else None


class Match(Enum):
    SAME = auto()
    POSSIBLE = auto()
    DIFFERENT = auto()


@lru_cache(maxsize=2**16)
def compare(one: Name, other: Name) -> Match:
    """Whether one name is a form of the other, could be the same person's, or is plainly someone else's."""
    if one.gender and other.gender and one.gender != other.gender:
        return Match.DIFFERENT
    if one.father and other.father and not (_within(one.father, other.father) or _within(other.father, one.father)):
        return Match.DIFFERENT
    short, long = sorted((one, other), key=lambda name: (len(name.parts) + len(name.father), name))
    if _within(short.parts, long.parts) or (long.father and _within(long.parts, short.parts)):
        return Match.SAME
    if _within(short.parts, long.parts + long.father):
        if _within(short.parts[:1], long.parts):
            return Match.SAME
        # Foreign writers take a patronymic for a surname.
        return Match.POSSIBLE if short.is_surname else Match.DIFFERENT
    if _is_pet_name(short.parts[0], long.parts[0]) and _within(short.parts[1:], long.parts):
        return Match.POSSIBLE
    if len(long.parts) == 1 and not long.father and short.is_surname != long.is_surname:
        return Match.POSSIBLE
    return Match.DIFFERENT


def _is_pet_name(one: str, other: str) -> bool:
    """As "Carrie" is of "Caroline"."""
    pet, full = sorted((one, other), key=len)
    return pet.endswith(("y", "ie")) and pet[:3] == full[:3] and not full.endswith(("y", "ie"))


def _within(parts: Sequence[str], others: Sequence[str]) -> bool:
    return all(any(_is_form_of(part, other) for other in others) for part in parts)


def _is_form_of(one: str, other: str) -> bool:
    """Whether two words are equal, or one is the other's initial, clipping or nickname."""
    short, long = sorted((one, other), key=len)
    # "Paul" is not short for "Paula", nor "Amin" for "Aminah", but "Ben" is for "Benjamin".
    if long.startswith(short) and (short == long or len(short) == 1 or len(long) - len(short) > 2):
        genders = usual_genders().get(short), usual_genders().get(long)
        return None in genders or genders[0] == genders[1]
    return any(one in group and other in group for group in NICKNAMES)
