"""Language identification, by langid.py's naive Bayes over byte n-grams (Lui and Baldwin 2012)."""

import lzma
import struct
from collections import defaultdict
from collections.abc import Sequence
from functools import cache
from typing import Any

import numpy as np

from zoo.errors import ZooError, suggestion

LANGUAGE_SAMPLE_CHARACTERS = 2000
LANGUAGE_SAMPLE_ROWS, MAIN_FRACTION, SURE = 300, 0.2, 0.6
NO_LANGUAGE, UNDETERMINED = "zxx", "und"
ZIP_HEADER, ZIP_MEMBER = struct.Struct("<4s22xHH"), b"PK\x03\x04"
# Language identification cannot tell these apart by one sentence.
CLOSE_LANGUAGES = (
    ("ms", "id", "jv"),
    ("hr", "bs"),
    ("no", "nn", "da"),
    ("es", "gl", "an"),
    ("zh", "yue", "wuu"),
    ("ar", "ary", "arz"),
)


def in_languages(text: str, languages: list[str]) -> bool:
    """Whether the start of `text` is in one of `languages`."""
    for language in languages:
        require_known_language(language)
    return _identifier(False).classify(text[:LANGUAGE_SAMPLE_CHARACTERS])[0] in languages


def likeliest_language(text: str) -> tuple[str, float]:
    """A language's code and its probability."""
    language, probability = _identifier(True).classify(text[:LANGUAGE_SAMPLE_CHARACTERS])
    return language, float(probability)


def language_probabilities(text: str) -> dict[str, float]:
    """Every language's probability, the likeliest first."""
    return dict(_identifier(True).rank(text[:LANGUAGE_SAMPLE_CHARACTERS]))


def main_languages(texts: Sequence[str], expected: Sequence[str]) -> list[str]:
    """The languages of a good part of the texts, the commonest first. It is empty if the texts do not show any.

    Where the texts could be in either of two close languages, an `expected` one is taken.
    """
    groups = defaultdict(list)
    sample = texts[:: 1 + len(texts) // LANGUAGE_SAMPLE_ROWS]
    for text in sample:
        language = likeliest_language(text)[0]
        groups[next((close for close in CLOSE_LANGUAGES if language in close), (language,))].append(text)
    found = []
    for close, group in sorted(groups.items(), key=lambda item: -len(item[1])):
        if len(group) < MAIN_FRACTION * len(sample) or NO_LANGUAGE in close:
            continue
        # One short text is often mistaken, so each group is identified again as a whole.
        ranked = {language: value for language, value in _identifier(True).rank(" ".join(group)) if language in close}
        likeliest = next(iter(ranked))
        if ranked[likeliest] >= SURE:
            found.append(likeliest)
        elif sum(ranked.values()) >= SURE:
            found.append(next((language for language in ranked if language in expected), likeliest))
    return found


def require_known_language(language: str) -> None:
    if language not in (known := _identifier(False).labels):
        raise ZooError(f"The language filter cannot tell '{language}'. {suggestion(language, known)}")


@cache
def _identifier(probabilities: bool) -> Any:
    from py3langid.langid import LanguageIdentifier

    model = _model_arrays()
    # A memoryview is indexed as quickly as the library's own copy would be.
    moves, rows, features = (model[name].data for name in ("nextmove", "nextmove_row", "out_feat"))
    languages = model["classes"].tolist()
    return LanguageIdentifier(model["ptc"], model["pc"], languages, moves, features, probabilities, tk_row=rows)


@cache
def _model_arrays() -> dict[str, np.ndarray]:
    """py3langid's model, an .npz inside LZMA, read in one pass.

    Its own loader unpacks 68 MB into a temporary file and copies the largest array. That takes half as long again and
    40 MB more, and fails in a read-only container.
    """
    from py3langid.langid import MODEL_DIR, MODEL_FILE

    arrays: dict[str, np.ndarray] = {}
    with lzma.open(MODEL_DIR / MODEL_FILE) as stream:
        while True:
            signature, name_length, extra_length = ZIP_HEADER.unpack(stream.read(ZIP_HEADER.size))
            if signature != ZIP_MEMBER:
                return arrays
            name = stream.read(name_length + extra_length)[:name_length].decode()
            arrays[name.removesuffix(".npy")] = np.lib.format.read_array(stream)
