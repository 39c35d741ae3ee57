"""How every model method takes its texts: one string, or any number in bounded memory."""

import itertools
import unicodedata
from collections.abc import Iterable, Iterator, Mapping
from typing import TypeVar

from zoo.errors import ZooError

Item = TypeVar("Item")
CHUNK = 1024
# More than the longest of novels.
MAX_CHARACTERS = 10_000_000


def chunks(items: Iterable[Item], size: int = CHUNK) -> Iterator[list[Item]]:
    iterator = iter(items)
    while chunk := list(itertools.islice(iterator, size)):
        yield chunk


def text_chunks(texts: str | Iterable[str]) -> Iterator[list[str]]:
    """Yield checked texts, a bounded number at a time."""
    # A dict or a data frame would yield its keys, and give answers about the wrong thing.
    if isinstance(texts, bytes | Mapping) or not isinstance(texts, Iterable) or hasattr(texts, "columns"):
        raise ZooError(f"Give a string or a list of strings, not {type(texts).__name__}.")
    return chunks(_checked(text, index) for index, text in enumerate([texts] if isinstance(texts, str) else texts))


def _checked(text: object, index: int) -> str:
    if not isinstance(text, str):
        raise ZooError(f"The text at index {index} is {type(text).__name__}, not a string.")
    if len(text) > MAX_CHARACTERS:
        raise ZooError(
            f"The text at index {index} has {len(text):,} characters, and the limit is {MAX_CHARACTERS:,}. Split it."
        )
    try:
        text.encode()
    except UnicodeEncodeError as error:
        raise ZooError(
            f"The text at index {index} is not valid Unicode; it was decoded with the wrong encoding."
        ) from error
    return text


def require_count(name: str, value: object, least: int) -> None:
    if isinstance(value, bool) or not hasattr(value, "__index__") or value.__index__() < least:
        raise ZooError(f"'{name}' must be a whole number of at least {least}, not {value!r}.")


def even_text(text: str) -> str:
    """A classifier's input, the same however its spaces and accents were typed."""
    return " ".join(unicodedata.normalize("NFC", text).split())
