"""The parts that word vectors are mixed from.

A part gives words a vector by skip-gram or CBOW word2vec (Mikolov et al. 2013), fastText (Bojanowski et al. 2017),
co-occurrence counts, a language model's embedding matrix, or a mean-pooled Hub encoder. The slow ones are cached, so a
rerun resumes after them.
"""

import time
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from gensim.models import FastText, KeyedVectors, Word2Vec
from gensim.models.word2vec import LineSentence

from zoo.errors import ZooError
from zoo.families.base import Job
from zoo.families.word_vectors.config import EncoderPart, GensimPart, Part, PpmiPart
from zoo.families.word_vectors.data import TokenizedCorpus, Vocabulary
from zoo.families.word_vectors.model import keyed_vectors
from zoo.families.word_vectors.ppmi import ppmi_vectors
from zoo.files import cached

TRAINING_BUCKETS = 200_000


class PartVectors(NamedTuple):
    """A row for each word, with zeros where the part has none, and the time that they took."""

    vectors: np.ndarray
    seconds: float


def part_vectors(
    part: Part,
    vocabulary: Vocabulary,
    text: TokenizedCorpus,
    job: Job,
    seed: int,
) -> PartVectors:
    if isinstance(part, GensimPart):
        return _gensim_part(part, vocabulary, text, seed)
    if isinstance(part, PpmiPart):
        count = partial(ppmi_vectors, part, LineSentence(str(text.path)), vocabulary.words, seed)
        return _once([text.path.parent.name, vocabulary.words, part.model_dump(), seed], count)
    rows = np.sort(np.argsort(-vocabulary.standard_counts, kind="stable")[: part.words])
    words = [vocabulary.words[row] for row in rows]
    if isinstance(part, EncoderPart):
        found, seconds = _encoder_part(part, words, job.device)
    else:
        artifact, model = job.parents[part.parent]
        if not hasattr(model, "embed_words"):
            raise ZooError(f"{artifact.reference} is not a language model, so it has no embeddings to take.")
        found, seconds = model.embed_words(words), 0.0
    vectors = np.zeros((len(vocabulary.words), found.shape[1]), np.float32)
    vectors[rows] = found
    return PartVectors(vectors, seconds)


def default_gensim(text: TokenizedCorpus, min_count: int, seed: int) -> KeyedVectors:
    words = [word for word, count in text.counts().items() if count >= min_count]

    def train() -> np.ndarray:
        model = Word2Vec(LineSentence(str(text.path)), min_count=min_count, workers=1, seed=seed)
        vectors: np.ndarray = model.wv[words]
        return vectors

    return keyed_vectors(words, _once([text.path.parent.name, min_count, seed], train).vectors)


def _gensim_part(part: GensimPart, vocabulary: Vocabulary, text: TokenizedCorpus, seed: int) -> PartVectors:
    settings: dict[str, Any] = part.model_dump(include={"window", "epochs", "negative", "sample"})
    # With more than one worker, the same seed gives other vectors each time.
    settings |= {"vector_size": part.width, "sg": int(part.algorithm == "skipgram"), "workers": 1, "seed": seed}
    settings["min_count"] = int(vocabulary.counts.min())

    def train() -> np.ndarray:
        lines = LineSentence(str(text.path))
        model = FastText(lines, bucket=TRAINING_BUCKETS, **settings) if part.subwords else Word2Vec(lines, **settings)
        vectors: np.ndarray = model.wv[vocabulary.words]
        return vectors

    return _once([text.path.parent.name, vocabulary.words, part.model_dump(), seed], train)


def _encoder_part(part: EncoderPart, words: Sequence[str], device: str | None) -> PartVectors:
    def encode() -> np.ndarray:
        from zoo.hub.encoders import HubEncoder

        return HubEncoder(part.repository, part.commit, device).embed(words)

    return _once([part.repository, part.commit, words], encode)


def _once(key: object, make: Callable[[], np.ndarray]) -> PartVectors:
    def build(folder: Path) -> None:
        start = time.perf_counter()
        np.savez(folder / "part.npz", vectors=make(), seconds=time.perf_counter() - start)

    with np.load(cached("vectors", key, build) / "part.npz") as saved:
        return PartVectors(saved["vectors"], float(saved["seconds"]))
