"""What a word is, in any script, for word vectors, the word tokenizer and TF-IDF."""

import re
from collections.abc import Callable, Container, Iterable, Iterator, Mapping
from functools import partial
from typing import Any

import regex

from zoo.errors import ZooError
from zoo.texts import normalize

# Matching takes memory for each part of a word, so a word ends after more parts than any real one has.
PARTS = "{0,500}+"
# Vowel signs are combining marks. Persian and Sinhala spell with joiners, and Malayalam ends a word with one.
LETTERS = (
    r"[\p{L}\p{N}][\p{L}\p{M}\p{N}]*+"
    rf"(?:[\u200c\u200d]++[\p{{L}}\p{{M}}\p{{N}}]++){PARTS}"
    r"(?:(?<=\p{ccc=Virama})[\u200c\u200d])?"
)
# A hyphen joins, so that a reduplicated word such as kanak-kanak stays whole.
WORD = regex.compile(rf"{LETTERS}(?:-{LETTERS}){PARTS}")
LEGACY_WORD = regex.compile(r"[\p{L}\p{M}\p{N}]+(?:-[\p{L}\p{M}\p{N}]+)" + PARTS)
PUNCTUATION = re.compile(r"[\s!-/:-@\[-`{-~\u2010-\u2027]+")
# The soft hyphen and the word joiner only say where a line may break.
BREAK_HINTS = regex.compile("[\u00ad\u2060]")
DOTLESS_I_LANGUAGES = {"tr", "tur", "az", "aze", "azj", "crh", "gag"}
DOTLESS_I, DOTTED_CAPITAL_I = "\u0131", "\u0130"

Splitter = Callable[[str], list[str]]
HAN = regex.compile(r"\p{Han}")
UNSPACED = regex.compile(r"[\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}]")
# A letter with its marks, or a whole word of another script: no word ends inside either.
UNIT = regex.compile(rf"(?V1){UNSPACED.pattern}\p{{M}}*+|[^{UNSPACED.pattern}]++")
# Few words are longer than four Han characters, or twelve of another script.
LONGEST_WORD, HAN_LENGTH = 12, 3
# A text with less of these scripts than this only quotes them.
MIN_SHARE, MAX_SHARE_IN_PHRASES = 0.1, 1 / 3
# A word that makes up this fraction of the text counts half.
COMMON_FRACTION = 1e-3


def lower_case(text: str, language: str) -> str:
    """`language` is a tag such as tr or az-Latn. The text must be composed, as `spelling` gives it."""
    if _has_dotless_i(language):
        text = text.replace("I", DOTLESS_I)
    # Python would leave a combining dot after the i, which nobody types.
    return text.replace(DOTTED_CAPITAL_I, "i").lower()


def upper_case(text: str, language: str) -> str:
    return (text.replace("i", DOTTED_CAPITAL_I) if _has_dotless_i(language) else text).upper()


def capitalize(word: str, language: str) -> str:
    if word.startswith("i") and _has_dotless_i(language):
        return DOTTED_CAPITAL_I + word[1:]
    return word.capitalize()


def _has_dotless_i(language: str) -> bool:
    return language.partition("-")[0] in DOTLESS_I_LANGUAGES


def spelling(text: str) -> str:
    """The text in one form, however its accents were typed and its lines hyphenated."""
    return normalize("NFC", BREAK_HINTS.sub("", text))


def all_words(text: str, language: str) -> list[str]:
    """Lower-cased words and numbers, without punctuation."""
    words: list[str] = WORD.findall(lower_case(spelling(text), language))
    return words


def split_words(text: str, language: str = "und") -> list[str]:
    """Lower-cased words, without punctuation or bare numbers."""
    # Chinese numerals are letters, and common words.
    return [word for word in all_words(text, language) if word.isalpha() or not word.replace("-", "").isnumeric()]


def legacy_split_words(text: str) -> list[str]:
    """The words of models saved before release 0.5, which cut at joiners and took no notice of the language."""
    words: list[str] = LEGACY_WORD.findall(normalize("NFC", text).lower())
    return [word for word in words if not word.replace("-", "").isnumeric()]


def splitter(language: str | None) -> Splitter:
    """With no language, the legacy splitter."""
    return legacy_split_words if language is None else partial(split_words, language=language)


def splitting_language(vectors: Any) -> str | None:
    """What to give `splitter` to get the words of gensim's `vectors`. Those that the zoo loaded carry it."""
    return getattr(vectors, "splitting_language", "und")


def smooth_inverse_frequency(fraction: Any) -> Any:
    """The weight of a word, or of each in an array, that makes up `fraction` of a text (Arora, Liang and Ma 2017)."""
    return COMMON_FRACTION / (COMMON_FRACTION + fraction)


def require_segmented(counts: Mapping[str, int], alternative: str = "") -> None:
    """Refuse a text, given as the counts of its words, in which whole phrases would be taken for words."""
    total = unspaced = in_phrases = 0
    example = ""
    for word, count in counts.items():
        total += count * len(word)
        if not word.isascii():
            length = len(UNSPACED.findall(word)) + (HAN_LENGTH - 1) * len(HAN.findall(word))
            unspaced += count * length
            if length > LONGEST_WORD:
                in_phrases += count * length
                example = example or word
    if unspaced > MIN_SHARE * total and in_phrases > MAX_SHARE_IN_PHRASES * unspaced:
        raise ZooError(
            f"The text has no spaces between its words, so a phrase such as '{example[:30]}' would count as one word. "
            "Segment it first: put a space between words with a tool for the language, such as jieba, fugashi, "
            f"PyThaiNLP or ICU. {alternative}".strip()
        )


def segment(words: Iterable[str], known: Container[str]) -> Iterator[str]:
    """Cut each unknown phrase of an unspaced script into the longest known words, from left to right."""
    for word in words:
        if word in known or not UNSPACED.search(word):
            yield word
            continue
        units, start, unknown_from = UNIT.findall(word), 0, 0
        while start < len(units):
            ends = range(min(start + LONGEST_WORD, len(units)), start, -1)
            end = next((end for end in ends if "".join(units[start:end]) in known), None)
            if end is None:
                start += 1
                continue
            if unknown_from < start:
                yield "".join(units[unknown_from:start])
            yield "".join(units[start:end])
            start = unknown_from = end
        if unknown_from < start:
            yield "".join(units[unknown_from:])
