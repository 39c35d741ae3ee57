"""Training word vectors as meta-embeddings (Yin and Schütze 2016).

The parts get partial PCA whitening, and a mix concatenates them with weights and reduces the result by PCA. The mix
with the best mean reciprocal rank on the validation synonyms is tied to spelling, if the recipe asks, and saved.
"""

import platform
import time
from collections.abc import Callable, Mapping
from functools import cache, partial

import numpy as np
from gensim.models import KeyedVectors

from zoo.artifacts.results import Table, Training
from zoo.families.base import Job, Trained
from zoo.families.word_vectors.config import EncoderPart, WordVectorsConfig
from zoo.families.word_vectors.data import Vocabulary, choose_vocabulary, read_synonyms, tokenize_corpus
from zoo.families.word_vectors.evaluate import ranks
from zoo.families.word_vectors.model import keyed_vectors, unit_rows
from zoo.families.word_vectors.parts import default_gensim, part_vectors
from zoo.families.word_vectors.saving import save
from zoo.families.word_vectors.spelling_fit import fit_ngrams, retrofit, smooth_rare_words
from zoo.progress import is_first_process, report

BUCKETS_PER_WORD = 4
# The most frequent words alone decide the axes of a mix, since a rare word's vectors are mostly noise.
WORDS_FOR_AXES = 15_000


def train(config: WordVectorsConfig, job: Job) -> Trained | None:
    if not is_first_process():
        return None
    text = tokenize_corpus(job.data, config.splitting_language)
    vocabulary = choose_vocabulary(text, config.vocabulary, config.respelling.informal if config.respelling else ())
    words = vocabulary.words
    validation = [fetched for fetched in job.data.values() if fetched.source.split == "validation"]
    synonyms = read_synonyms(validation, set(words).__contains__, config.splitting_language) if validation else {}

    tables, seconds = {}, 0.0
    for name, part in config.parts.items():
        report(f"Making the part '{name}' for {len(words):,} words")
        vectors, taken = part_vectors(part, vocabulary, text, job, config.seed)
        tables[name] = vectors if config.raw else whiten(vectors, config.whitening)
        seconds += taken

    @cache
    def build(name: str) -> KeyedVectors:
        weights = config.candidates[name]
        vectors = np.hstack([tables[part] for part in weights]) if config.raw else mix(tables, weights, config.width)
        known = np.flatnonzero(vectors.any(axis=1))
        return keyed_vectors([words[row] for row in known], vectors[known])

    start = time.perf_counter()
    scores = {
        name: float(np.mean(1 / ranks(build(name), synonyms, synonyms))) for name in config.candidates if synonyms
    }
    chosen = max(scores, key=scores.__getitem__) if scores else list(config.candidates)[-1]
    report(f"Keeping '{chosen}'")
    model = build(chosen)
    kept = np.array([word in model for word in words])
    vocabulary = Vocabulary(model.index_to_key, vocabulary.counts[kept], vocabulary.standard_counts[kept])
    vectors, ngrams = _finish(config, vocabulary, model.vectors)
    save(config, job.output, vocabulary, vectors, ngrams)

    choice = Table(
        title=f"Choice of vectors for {len(vectors):,} words, {vectors.shape[1]} wide",
        columns=["variant", "parts and weights", "mean reciprocal rank on validation synonyms", "kept"],
        rows=[
            [
                name,
                ", ".join(f"{part} {weight:g}" for part, weight in weights.items()),
                scores.get(name, ""),
                "yes" if name == chosen else "",
            ]
            for name, weights in config.candidates.items()
        ],
    )
    credits = [
        part.credit()
        for name, part in config.parts.items()
        if isinstance(part, EncoderPart) and name in config.candidates[chosen]
    ]
    baselines: dict[str, Callable[[], KeyedVectors]] = {}
    if config.baseline:
        baselines["gensim's defaults"] = partial(default_gensim, text, config.vocabulary.min_count, config.seed)
    return Trained(
        parameters=vectors.size + (0 if ngrams is None else ngrams.size),
        training=Training(seconds=seconds + time.perf_counter() - start, hardware=f"{platform.machine()} CPU"),
        learned={"mix": chosen, "credits": credits},
        baselines=baselines,
        variants={name: partial(build, name) for name in config.candidates} if len(config.candidates) > 1 else {},
        tables=[choice],
    )


def _finish(
    config: WordVectorsConfig, vocabulary: Vocabulary, vectors: np.ndarray
) -> tuple[np.ndarray, np.ndarray | None]:
    """The words' vectors as they are saved, and those of the n-grams."""
    if config.storage == "int4" and not config.raw:
        # Sixteen levels suit components of like size. A random rotation makes them so, and changes no cosine.
        normal = np.random.RandomState(config.seed).standard_normal((vectors.shape[1],) * 2)
        vectors = vectors @ np.linalg.qr(normal)[0].astype(np.float32)
    if not config.has_subwords:
        return vectors, None
    if config.respelling:
        vectors = retrofit(vectors, vocabulary, config.respelling, config.seed)
    ngrams = fit_ngrams(vocabulary.words, vectors, config.buckets or BUCKETS_PER_WORD * len(vectors))
    return vectors if config.raw else smooth_rare_words(vocabulary, vectors, ngrams), ngrams


def whiten(vectors: np.ndarray, whitening: float) -> np.ndarray:
    """PCA whitening to the power `whitening`, then unit length, so that parts of different kinds can be mixed."""
    known = vectors.any(axis=1, keepdims=True)
    unit = unit_rows(vectors)
    centred = (unit - unit[known.ravel()].mean(axis=0)) * known
    axes, variances = _principal_axes(centred)
    # Layer normalisation leaves a direction with only rounding error in it, which must not be blown up.
    kept = variances > 1e-5 * variances[0]
    return unit_rows(centred @ (axes[:, kept] / variances[kept] ** (whitening / 2)).astype(np.float32))


def mix(parts: Mapping[str, np.ndarray], weights: Mapping[str, float], width: int) -> np.ndarray:
    """Concatenate whitened parts, so that a cosine is the weighted mean of theirs, and keep `width` components."""
    joined = np.hstack([parts[name] * np.float32(weight**0.5) for name, weight in weights.items()])
    return unit_rows(joined @ _principal_axes(joined[:WORDS_FOR_AXES])[0][:, :width])


def _principal_axes(vectors: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The axes as columns, and the variance along each, the largest first."""
    variances, axes = np.linalg.eigh((vectors.T @ vectors).astype(np.float64))
    return axes[:, ::-1].astype(np.float32), variances[::-1]
