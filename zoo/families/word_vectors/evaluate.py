"""Measuring word vectors: synonym retrieval, the retrieval of an informal spelling's standard word, and coverage."""

import re
from collections.abc import Iterable, Mapping, Sequence
from typing import TypeVar

import numpy as np
from gensim.models import KeyedVectors

from zoo.data.words import split_words
from zoo.errors import ZooError
from zoo.families.base import EvalRequest, EvalResult
from zoo.families.word_vectors.config import WordVectorsConfig
from zoo.families.word_vectors.data import read_paragraphs, read_spellings, read_synonyms, tokenize_corpus, word_reader
from zoo.families.word_vectors.model import unit_rows
from zoo.metrics.values import hit_rate, ratio
from zoo.texts import chunks

NEIGHBOURS, FREQUENT_COUNT, QUICK_QUERIES = 10, 10, 500
# Each query is compared with the whole vocabulary.
QUERIES_AT_ONCE = 128
HIT = f"hit@{NEIGHBOURS}"
Query = TypeVar("Query")


def ranks(model: KeyedVectors, synonyms: Mapping[str, set[str]], queries: Iterable[str]) -> np.ndarray:
    """The rank of each query's nearest synonym, from 1. It is infinite if the word or all its synonyms are missing."""
    index = {word: row for row, word in enumerate(word for word in synonyms if word in model.key_to_index)}
    unit = unit_rows(model.vectors[[model.key_to_index[word] for word in index]])
    found = []
    for chunk in chunks(queries):
        similarities = iter(unit[[index[word] for word in chunk if word in index]] @ unit.T)
        for word in chunk:
            rank = np.inf
            if word in index:
                row = next(similarities)
                row[index[word]] = -np.inf
                if rows := [index[other] for other in synonyms[word] if other in index]:
                    # A tie counts against the model.
                    best = row[rows].max()
                    rank = 1 + (row >= best).sum() - (row[rows] >= best).sum()
            found.append(rank)
    return np.array(found)


def candidates(request: EvalRequest, config: WordVectorsConfig) -> dict[str, set[str]]:
    return request.once(request.evaluation.model_dump_json(), lambda: _read_candidates(request, config))


def _read_candidates(request: EvalRequest, config: WordVectorsConfig) -> dict[str, set[str]]:
    assert request.data is not None
    language = config.splitting_language
    if request.evaluation.kind == "synonyms":
        return read_synonyms([request.data], bool, language)
    data = request.own_data()
    counted = {name: data[name] for name in config.candidate_sources or data}
    counts = tokenize_corpus(counted, language, keep_addresses=True).counts()

    def is_plain(word: str) -> bool:
        if language is None:
            return word.isalpha()
        return split_words(word, language) == [word] and not re.search(r"[-\d]", word)

    # A frequent word stays a query when all its synonyms are rare. It cannot hit, and so counts against every model.
    synonyms = read_synonyms([request.data], is_plain, language)
    if not (frequent := {word: others for word, others in synonyms.items() if counts.get(word, 0) >= FREQUENT_COUNT}):
        raise ZooError(f"No word of {request.data.files[0]} occurs {FREQUENT_COUNT} times in the training text.")
    return frequent


def spelling_ranks(model: KeyedVectors, pairs: Sequence[tuple[str, str]]) -> np.ndarray:
    """The rank of each standard word among all the neighbours of its informal spelling; infinite if one is missing."""
    found = np.full(len(pairs), np.inf)
    usable = [at for at, (typed, standard) in enumerate(pairs) if typed in model and standard in model.key_to_index]
    model.fill_norms()
    for chunk in chunks(usable, QUERIES_AT_ONCE):
        similarities = model[[pairs[at][0] for at in chunk]] @ model.vectors.T / model.norms
        for at, row in zip(chunk, similarities, strict=True):
            typed, standard = pairs[at]
            if typed in model.key_to_index:
                row[model.key_to_index[typed]] = -np.inf
            found[at] = (row >= row[model.key_to_index[standard]]).sum()
    return found


def check(request: EvalRequest, config: WordVectorsConfig) -> None:
    readers = {"spellings": _pairs, "coverage": _texts}
    readers.get(request.evaluation.kind, candidates)(request, config)


def evaluate(model: KeyedVectors, request: EvalRequest, config: WordVectorsConfig) -> EvalResult:
    if request.evaluation.kind == "coverage":
        texts = _texts(request, config)
        known = np.array([sum(word in model.key_to_index for word in words) for words in texts])
        return EvalResult({"coverage": ratio(known, np.array([len(words) for words in texts]))})
    if request.evaluation.kind == "spellings":
        pairs = _queries(_pairs(request, config), request)
        return EvalResult({HIT: hit_rate(spelling_ranks(model, pairs) <= NEIGHBOURS, pairs)})
    synonyms = candidates(request, config)
    queries = _queries(list(synonyms), request)
    return EvalResult({HIT: hit_rate(ranks(model, synonyms, queries) <= NEIGHBOURS, queries)})


def _queries(items: Sequence[Query], request: EvalRequest) -> tuple[Query, ...]:
    return tuple(items[:: len(items) // QUICK_QUERIES + 1 if request.quick else 1])


def _pairs(request: EvalRequest, config: WordVectorsConfig) -> list[tuple[str, str]]:
    assert request.data is not None
    return read_spellings(request.data, config.splitting_language)


def _texts(request: EvalRequest, config: WordVectorsConfig) -> list[list[str]]:
    assert request.data is not None
    if not (texts := list(filter(None, map(word_reader(config.splitting_language), read_paragraphs(request.data))))):
        raise ZooError(f"{request.data.files[0]} has no words to look up.")
    return texts
