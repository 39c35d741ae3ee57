"""Look-alike letters (homoglyphs), turned into the plain ones. Saved models rely on exactly this behaviour."""

import itertools
import string
import unicodedata
from functools import cache

import regex

from zoo.texts import normalize

INVISIBLE = regex.compile(r"[\p{Mn}\p{Me}\p{Cf}]")


def plain_letters(text: str) -> str:
    """Accents and invisible characters removed, and each look-alike replaced by the letter that it resembles."""
    bare: str = INVISIBLE.sub("", normalize("NFKD", text))
    return bare.translate(_look_alikes())


@cache
def _look_alikes() -> dict[int, str]:
    """From Unicode's table of confusable characters, and the names of its small capitals and boxed letters."""
    from confusable_homoglyphs.utils import load

    # The library's own copy of these data would stay in memory.
    confusables_data, table = load("confusables.json"), {}
    for letter in string.ascii_letters:
        for found in (each["c"] for each in confusables_data.get(letter, ())):
            if len(found) == 1 and not found.isascii():
                # Unicode files every upright stroke under l, capital I's included.
                table[ord(found)] = "I" if letter == "l" and found.isupper() else letter
    forms = (
        "LATIN LETTER SMALL CAPITAL",
        "NEGATIVE SQUARED LATIN CAPITAL LETTER",
        "NEGATIVE CIRCLED LATIN CAPITAL LETTER",
    )
    for form, letter in itertools.product(forms, string.ascii_uppercase):
        try:
            shape = unicodedata.lookup(f"{form} {letter}")
        except KeyError:
            continue
        for found in (shape, *(each["c"] for each in confusables_data.get(shape, ()))):
            if len(found) == 1 and not found.isascii():
                table.setdefault(ord(found), letter.lower())
    return table
