"""Search with `malay2vec`'s sentence vectors, against TF-IDF: python -m benchmarks.search

The model learned from none of these texts. TF-IDF is fitted to the texts that are searched, as a user would fit it.
"""

from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from gensim.models import KeyedVectors
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.metrics import average_precision_score
from sklearn.metrics.pairwise import cosine_similarity

import zoo
from benchmarks.finetuning import TOPICS_TEST, TOPICS_TRAIN, rows_of
from zoo.cli.common import print_table
from zoo.data.fetch import fetch
from zoo.data.io import read_lines
from zoo.data.words import all_words
from zoo.source import Source

NTREX: dict[str, Any] = {"github": "MicrosoftTranslator/NTREX", "commit": "8561f6a622db9edad1217683e5c83daefd8bb2bf"}
SENTENCES = Source(
    **NTREX,
    files="NTREX-128/newstest2019-ref.msa.txt",
    sha256="fda495147854225508455ec1034eee35636ecfad960e32141aa0fdc9592f1d85",
)
ARTICLES = Source(
    **NTREX, files="DOCUMENT_IDS.tsv", sha256="88a8b0ff1eae47e83f60dcde01075b8c87d75ced59ca09e0af1eb539958e05d5"
)
Labelled = Sequence[tuple[str, str]]


class Task(NamedTuple):
    """A text is relevant to a query that has its label."""

    queries: Labelled
    texts: Labelled


def headlines() -> Task:
    """Each article's headline must find the article's sentences."""
    columns = (map(str.strip, read_lines(fetch(source).files[0], None)) for source in (SENTENCES, ARTICLES))
    first: dict[str, str] = {}
    rest = []
    for sentence, article in zip(*columns, strict=True):
        if article in first:
            rest.append((sentence, article))
        first.setdefault(article, sentence)
    with_text = {article for _, article in rest}
    return Task([(headline, article) for article, headline in first.items() if article in with_text], rest)


def similarities(vectors: KeyedVectors, queries: list[str], texts: list[str]) -> Iterator[tuple[str, np.ndarray]]:
    def tf_idf(vectorizer: TfidfVectorizer) -> Any:
        matrix = vectorizer.fit_transform(texts)
        return cosine_similarity(vectorizer.transform(queries), matrix)

    def pooled(weighting: str) -> Any:
        return cosine_similarity(*(zoo.sentence_vectors(vectors, each, "mean", weighting) for each in (queries, texts)))

    characters = tf_idf(TfidfVectorizer(analyzer="char_wb", ngram_range=(3, 5), sublinear_tf=True))
    rarity = pooled("rarity")
    yield "TF-IDF of words", tf_idf(TfidfVectorizer(analyzer=partial(all_words, language="ms"), sublinear_tf=True))
    yield "TF-IDF of character 3- to 5-grams", characters
    yield "malay2vec, equal weights", pooled("equal")
    yield "malay2vec, weighted by rarity", rarity
    yield "the sum of that and character TF-IDF", rarity + characters


def mean_average_precisions(vectors: KeyedVectors, task: Task) -> dict[str, float]:
    (queries, wanted), (texts, labels) = (map(list, zip(*side, strict=True)) for side in task)
    relevant = np.array(wanted)[:, None] == np.array(labels)
    return {
        method: float(average_precision_score(relevant, scores, average="samples"))
        for method, scores in similarities(vectors, queries, texts)
    }


if __name__ == "__main__":
    model = zoo.load("malay2vec")
    tasks = {"NTREX headlines": headlines(), "SIB-200 topics": Task(rows_of(TOPICS_TEST), rows_of(TOPICS_TRAIN))}
    results = [mean_average_precisions(model, task) for task in tasks.values()]
    titles = [f"{name} ({len(task.queries)} in {len(task.texts)})" for name, task in tasks.items()]
    print_table(
        ["mean average precision", *titles], [[method, *(each[method] for each in results)] for method in results[0]]
    )
