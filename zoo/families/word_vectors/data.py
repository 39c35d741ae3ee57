"""The training text as lines of words with their counts, and the synonyms and spellings that vectors are judged on."""

import itertools
import json
import re
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from difflib import SequenceMatcher
from pathlib import Path
from typing import NamedTuple

import numpy as np

from zoo.data.corpus import prepare
from zoo.data.documents import read_documents, read_records
from zoo.data.fetch import Fetched
from zoo.data.tables import detect_format
from zoo.data.words import Splitter, lower_case, require_segmented, spelling, splitter
from zoo.errors import ZooError
from zoo.families.word_vectors.addresses import without_addresses
from zoo.families.word_vectors.config import VocabularyConfig
from zoo.files import cached
from zoo.texts import normalize

LINES, COUNTS = "lines.txt", "counts.json"


class TokenizedCorpus(NamedTuple):
    """A file with a line of space-separated words for each text, and each source's word counts."""

    path: Path
    source_counts: dict[str, dict[str, int]]

    def counts(self, sources: Iterable[str] | None = None) -> Counter[str]:
        """The word counts of `sources` together, or of them all."""
        total: Counter[str] = Counter()
        for name in self.source_counts if sources is None else sources:
            total.update(self.source_counts[name])
        return total


class Vocabulary(NamedTuple):
    """The words, the most frequent first, with their counts in all the text and in that which is not informal."""

    words: list[str]
    counts: np.ndarray
    standard_counts: np.ndarray


def choose_vocabulary(text: TokenizedCorpus, settings: VocabularyConfig, informal: Collection[str]) -> Vocabulary:
    counts, standard = text.counts(), text.counts(name for name in text.source_counts if name not in informal)
    require_segmented(counts)
    excluded = set(settings.exclude or ())
    words = [word for word, count in counts.most_common() if count >= settings.min_count and word not in excluded]
    if len(words) < 2:
        raise ZooError(
            f"Fewer than two words occur {settings.min_count} times. Add text, or lower 'vocabulary.min_count'."
        )
    words = words[: settings.size]
    return Vocabulary(words, *(np.array([each[word] for word in words]) for each in (counts, standard)))


def word_reader(language: str | None) -> Splitter:
    """How a text becomes the words that vectors are learned from. The legacy splitter kept addresses."""
    split = splitter(language)
    return split if language is None else lambda text: split(without_addresses(text))


def tokenize_corpus(data: Mapping[str, Fetched], language: str | None, keep_addresses: bool = False) -> TokenizedCorpus:
    """The text to train on, without any paragraph that a test source has too."""
    corpus = prepare({name: each for name, each in data.items() if each.source.split in (None, "train")}, None)
    tests = [fetched for fetched in data.values() if fetched.source.split == "test"]
    split = splitter(language) if keep_addresses else word_reader(language)

    def build(folder: Path) -> None:
        held_out = {" ".join(split(text)) for fetched in tests for text in read_paragraphs(fetched)}
        counts: dict[str, Counter[str]] = {name: Counter() for name in corpus.sources}
        with (folder / LINES).open("w", encoding="utf-8", newline="\n") as stream:
            for name in corpus.sources:
                for words in map(split, corpus.paragraphs(name, "train")):
                    if (line := " ".join(words)) not in held_out:
                        counts[name].update(words)
                        stream.write(line + "\n")
        (folder / COUNTS).write_text(json.dumps(counts))

    key = [corpus.folder.name, language, keep_addresses, [fetched.source.reading() for fetched in tests]]
    folder = cached("words", key, build)
    return TokenizedCorpus(folder / LINES, json.loads((folder / COUNTS).read_bytes()))


def read_paragraphs(fetched: Fetched) -> Iterator[str]:
    return itertools.chain.from_iterable(read_documents(fetched))


def read_synonyms(sources: Sequence[Fetched], keep: Callable[[str], bool], language: str | None) -> dict[str, set[str]]:
    """Each kept word's synonyms. A row is a group of words between commas, or a group's name and one word."""
    groups: dict[object, set[str]] = defaultdict(set)
    for fetched in sources:
        formats = (detect_format(path, fetched.source.encoding) for path in fetched.files)
        if not fetched.source.columns and all(found in ("csv", "tsv") for found in formats):
            # Groups have no header, and differ in length.
            fetched = replace(fetched, source=fetched.source.model_copy(update={"format": "text"}))
        for number, record in enumerate(read_records(fetched)):
            words = re.split("[,;\t]", record[0]) if len(record) == 1 else record[1:]
            name = fetched.source.sha256, number if len(record) == 1 else record[0]
            groups[name] |= {_entry(word.strip().strip('"').strip(), language) for word in words}
    synonyms: dict[str, set[str]] = defaultdict(set)
    for group in groups.values():
        kept = set(filter(keep, group))
        for word in kept:
            synonyms[word] |= kept - {word}
    if not any(synonyms.values()):
        raise ZooError(
            f"{sources[0].files[0]} has no two usable words in one group. Write a group a line, with commas between."
        )
    return {word: synonyms[word] for word in sorted(synonyms) if synonyms[word]}


def read_spellings(fetched: Fetched, language: str | None) -> list[tuple[str, str]]:
    """The distinct pairs of an informal spelling and its standard word.

    Each informal text is followed by its standard form, in the next column or on the next line. The two are aligned,
    and where some words were replaced by as many others, each gives a pair.
    """
    records, split = list(read_records(fetched)), word_reader(language)
    if any(len(record) != 2 for record in records):
        lines = [cell for record in records for cell in record if cell.strip()]
        if len(lines) % 2 or len(records[0]) > 2:
            raise ZooError(f"{fetched.files[0]} needs two 'columns', or lines that alternate: informal, then standard.")
        records = [lines[at : at + 2] for at in range(0, len(lines), 2)]
    pairs: set[tuple[str, str]] = set()
    for typed, standard in (map(split, record) for record in records):
        for change, start, end, other_start, other_end in SequenceMatcher(None, typed, standard, False).get_opcodes():
            if change == "replace" and end - start == other_end - other_start:
                pairs.update(zip(typed[start:end], standard[other_start:other_end], strict=True))
    if not pairs:
        raise ZooError(f"{fetched.files[0]} has no word that its standard form spells differently.")
    return sorted(pairs)


def _entry(word: str, language: str | None) -> str:
    """The word as a vocabulary would have it."""
    return normalize("NFC", word).lower() if language is None else lower_case(spelling(word), language)
