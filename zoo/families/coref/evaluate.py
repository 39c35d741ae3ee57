"""Measuring a resolver with gold mentions given, or from raw text.

The headline is the CoNLL F1 (Pradhan et al. 2012), the mean of MUC, B-cubed and entity-based CEAF.
"""

from collections.abc import Sequence

import numpy as np

from zoo.data.coreference.document import Document, groups
from zoo.errors import ZooError
from zoo.families.base import EvalRequest, EvalResult
from zoo.families.coref.config import CorefConfig
from zoo.families.coref.data import read_source
from zoo.families.coref.model import Resolver, entities_of
from zoo.families.coref.names import name_lists
from zoo.families.coref.neural import NeuralResolver
from zoo.families.coref.rewriting import PERSONAL, POSSESSIVE, replacements
from zoo.families.coref.swapping import swap_names
from zoo.families.coref.text import KIND, tokenize
from zoo.metrics.coreference import (
    METRICS,
    TOLERANCE,
    Clusters,
    cluster_counts,
    link_counts,
    mean_score,
    mention_counts,
)
from zoo.metrics.paired import difference_intervals
from zoo.metrics.values import MetricValue

QUICK_DOCUMENTS = 2
RECALL, PRECISION = 0, 1


def evaluation_documents(request: EvalRequest) -> list[Document]:
    if request.data is None:
        raise ZooError("A coreference evaluation needs 'data' or 'source'.")
    return read_source(request.data)[: QUICK_DOCUMENTS if request.quick else None]


def evaluate(config: CorefConfig, model: Resolver, request: EvalRequest) -> EvalResult:
    documents, kind = evaluation_documents(request), request.evaluation.kind
    if kind == "rewrite":
        return EvalResult(rewriting_metrics(model, documents) if model.rewrites else {})
    if kind != "default":
        model = for_scheme(model, config.scheme_of(request.evaluation.source), documents)
    if kind == "given":
        return EvalResult(given_mention_metrics(model, documents))
    if kind == "names":
        return EvalResult(name_metrics(model, documents))
    if kind != "both":
        return EvalResult(raw_text_metrics(model, documents))
    raw = {f"raw_{name}": value for name, value in raw_text_metrics(model, documents).items()}
    return EvalResult(given_mention_metrics(model, documents) | raw)


def for_scheme(model: Resolver, scheme: str | None, documents: Sequence[Document]) -> Resolver:
    """The resolver under `scheme`. If it has no such scheme, it takes the likeliest one for the longest document."""
    if not isinstance(model, NeuralResolver):
        return model
    longest = max(documents, key=lambda document: len(document.mentions))
    return model.using(scheme=scheme if scheme in model.schemes else model.fitting_scheme(longest))


def given_mention_metrics(model: Resolver, documents: Sequence[Document]) -> dict[str, MetricValue]:
    documents = [document for document in documents if len(document.mentions)]
    links = list(map(model.link, documents))
    counts = np.array([[link_counts(each.entities, found)] for each, found in zip(documents, links, strict=True)])
    # A mention is identified by its index, since two can have the same offsets.
    metrics = _cluster_metrics(
        [groups(each.entities) for each in documents], [groups(entities_of(each)) for each in links]
    )
    return metrics | {
        "link_f1": mean_score(counts),
        "link_recall": mean_score(counts, RECALL),
        "link_precision": mean_score(counts, PRECISION),
    }


def raw_text_metrics(model: Resolver, documents: Sequence[Document]) -> dict[str, MetricValue]:
    keys = [document.clusters() for document in documents]
    responses = [model.find(tokenize(document.text)).clusters() for document in documents]
    counts = np.array([[mention_counts(*pair)] for pair in zip(keys, responses, strict=True)])
    return _cluster_metrics(keys, responses) | {"mention_f1": mean_score(counts)}


def name_metrics(model: Resolver, documents: Sequence[Document]) -> dict[str, MetricValue]:
    """The raw-text score with English names, less that with others. Training and the rules know none of the names."""
    lists = name_lists("held_out")
    others = [culture for culture in lists if culture != "english"]
    counts = np.zeros((2, len(documents), len(METRICS), 4))
    for index, document in enumerate(documents):
        for side, culture in enumerate(("english", others[index % len(others)])):
            swapped = swap_names(document, {culture: lists[culture]}, 0)
            counts[side, index] = cluster_counts(swapped.clusters(), model.find(tokenize(swapped.text)).clusters())
    english, other = map(mean_score, counts)
    assert english.resampling and other.resampling
    (interval,) = difference_intervals([other.resampling, english.resampling], len(documents))
    gap = MetricValue(english.value - other.value, interval, len(documents), 2 * TOLERANCE)
    return {"conll_f1_gap": gap, "conll_f1_english_names": english, "conll_f1_other_names": other}


def rewriting_metrics(model: Resolver, documents: Sequence[Document]) -> dict[str, MetricValue]:
    """The fraction of replacements that are right, and of the pronouns with a noun before them that get one."""
    counts = np.array([[_rewriting_counts(model, document)] for document in documents], float)
    return {"precision": mean_score(counts, PRECISION), "recall": mean_score(counts, RECALL)}


def _rewriting_counts(model: Resolver, document: Document) -> tuple[int, int, int, int]:
    resolution, wanted = model.resolution(tokenize(document.text)), 0
    # The starts of the nouns that each pronoun may be replaced by. Where a noun phrase ends does not matter here.
    nouns: dict[int, set[int]] = {}
    for cluster in document.clusters():
        starts = {mention.start for mention in cluster if mention.text.lower() not in KIND}
        for mention in cluster:
            if mention.text.lower() in PERSONAL | POSSESSIVE:
                nouns[mention.start] = starts
                wanted += min(starts, default=mention.start) < mention.start
    made, found = list(replacements(resolution)), resolution.document.mentions[:, 0].tolist()
    right = sum(found[each.name] in nouns.get(each.start, ()) for each in made)
    return right, wanted, right, len(made)


def _cluster_metrics(keys: Sequence[Clusters], responses: Sequence[Clusters]) -> dict[str, MetricValue]:
    counts, without = (
        np.array([cluster_counts(*pair, singletons) for pair in zip(keys, responses, strict=True)])
        for singletons in (True, False)
    )
    parts = {f"{name}_f1": mean_score(counts[:, index, None]) for index, name in enumerate(METRICS)}
    return {"conll_f1": mean_score(counts), **parts, "conll_f1_without_singletons": mean_score(without)}
