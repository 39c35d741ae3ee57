"""Counterfactual data augmentation (Zhao et al. 2018): a document's people get names from another culture.

A person is an entity with "he", "she" or a title that shows gender. Genders and shared family names are kept.
"""

import dataclasses
import random
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from zoo.data.coreference.document import Document, groups
from zoo.families.coref.names import EPITHETS, GIVEN_NAME_TITLES, TITLES, NameList, plain
from zoo.families.coref.text import HE, KIND, SHE, retokenize

MALAY_TITLES = {"mr": "Encik", "mrs": "Puan", "ms": "Puan", "miss": "Cik"}
MALAY_PATRONYMICS = {HE: "bin", SHE: "binti"}


def swap_names(document: Document, lists: Mapping[str, NameList], seed: int) -> Document:
    """The document with the names of one of the cultures in `lists`. Malay ones bring their titles and patronymics."""
    document, generator = retokenize(document), random.Random(f"{seed} {document.text[:200]}")
    culture, words = generator.choice(sorted(lists)), document.words()
    female, male, family = (_draw(names, generator) for names in lists[culture])
    given_names, renamed, edits = {HE: male, SHE: female}, dict[str, str](), dict[int, str]()
    for gender, names in _people(document, words):
        surnames = {words[tokens[-1]] for title, tokens in names if _ends_in_surname(title, tokens, words)}
        given = {words[tokens[0]] for _, tokens in names if len(tokens) > 1 or words[tokens[0]] not in surnames}
        for word in dict.fromkeys(words[token] for _, tokens in names for token in tokens):
            if word not in renamed:
                renamed[word] = next(given_names[gender] if word in given else family)
        if culture != "malay":
            continue
        # A Malay is addressed by the given name, where English has the surname.
        own = renamed[min(given)] if given else next(given_names[gender])
        for title, tokens in names:
            if title is not None and plain(words[title]) in MALAY_TITLES:
                edits[title] = MALAY_TITLES[plain(words[title])]
            if len(tokens) == 1 and words[tokens[0]] not in given:
                edits[tokens[0]] = own
            elif len(tokens) > 1 and generator.random() < 0.7:
                edits[tokens[-1]] = f"{MALAY_PATRONYMICS[gender]} {renamed[words[tokens[-1]]]}"
    everywhere = {token: renamed[word] for token, word in enumerate(words) if word in renamed}
    return _replace(document, everywhere | edits)


def _draw(names: Sequence[str], generator: random.Random) -> Iterator[str]:
    """Names in random order. None comes again until all have been used."""
    while True:
        yield from generator.sample(names, len(names))


def _ends_in_surname(title: int | None, tokens: range, words: Sequence[str]) -> bool:
    return len(tokens) > 1 or (title is not None and plain(words[title]) not in GIVEN_NAME_TITLES)


def _people(document: Document, words: Sequence[str]) -> Iterator[tuple[int, list[tuple[int | None, range]]]]:
    """Each person's gender and names. A name is its title's token, if it has one, and its other tokens."""
    spans, common = document.token_spans().tolist(), {word for word in words if word.islower()}
    for members in groups(document.entities):
        genders, names = Counter[int](), list[tuple[int | None, range]]()
        for first, last in (spans[member] for member in members):
            if first == last and (kind := KIND.get(words[first].lower())):
                genders[kind] += 1
                continue
            title = None
            while first < last and plain(words[first]) in TITLES:
                genders[TITLES[plain(words[first])]] += 1
                title, first = first, first + 1
            if first < last and plain(words[first]) in EPITHETS:
                first += 1
            if all(
                word.istitle() and word.isalpha() and word.lower() not in common and plain(word) not in TITLES
                for word in words[first : last + 1]
            ):
                names.append((title, range(first, last + 1)))
        if names and genders[HE] != genders[SHE]:
            yield (HE if genders[HE] > genders[SHE] else SHE), names


def _replace(document: Document, edits: Mapping[int, str]) -> Document:
    """Put new words in the place of some tokens, and move the mentions with them."""
    parts, ends, growth, position = [], [0], [0], 0
    for token in sorted(edits):
        start, end = document.tokens[token].tolist()
        parts += [document.text[position:start], edits[token]]
        ends.append(end)
        growth.append(growth[-1] + len(edits[token]) - (end - start))
        position = end
    mentions = document.mentions + np.array(growth)[np.searchsorted(ends, document.mentions, side="right") - 1]
    text = "".join(parts) + document.text[position:]
    return retokenize(dataclasses.replace(document, text=text, mentions=mentions))
