"""Words as the zoo's word vectors know them."""

import unicodedata

import regex

# A hyphen joins, so that a reduplicated word such as kanak-kanak stays whole.
WORD = regex.compile(r"[\p{L}\p{M}\p{N}]+(?:-[\p{L}\p{M}\p{N}]+)*")


def split_words(text: str) -> list[str]:
    """Lower-cased words, without punctuation or bare numbers."""
    words: list[str] = WORD.findall(unicodedata.normalize("NFC", text).lower())
    return [word for word in words if not word.replace("-", "").isnumeric()]
