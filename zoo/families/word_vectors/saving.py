"""The files of a word-vector artifact."""

import json
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
from gensim.models import KeyedVectors

from zoo.artifacts.artifact import Artifact
from zoo.artifacts.manifest import read_json
from zoo.artifacts.weights import WEIGHTS, load_weights, save_weights
from zoo.errors import ZooError
from zoo.families.word_vectors.config import WordVectorsConfig
from zoo.families.word_vectors.model import keyed_vectors
from zoo.families.word_vectors.respelling import Respeller
from zoo.families.word_vectors.subwords import SubwordVectors

if TYPE_CHECKING:
    from zoo.families.word_vectors.data import Vocabulary

WORDS = "words.json"


def save(
    config: WordVectorsConfig, folder: Path, vocabulary: "Vocabulary", vectors: np.ndarray, ngrams: np.ndarray | None
) -> None:
    arrays = {"vectors": vectors, "counts": vocabulary.counts.astype(np.uint32)}
    if ngrams is not None:
        arrays["ngrams"] = ngrams
    if config.respelling:
        arrays["standard_counts"] = vocabulary.standard_counts.astype(np.uint32)
    save_weights(folder / WEIGHTS, arrays, config.storage)
    (folder / WORDS).write_bytes(json.dumps(vocabulary.words, ensure_ascii=False, separators=(",", ":")).encode())


def load(config: WordVectorsConfig, artifact: Artifact) -> KeyedVectors:
    arrays, words = load_weights(artifact.path(WEIGHTS)), read_json(artifact.path(WORDS))
    if "vectors" not in arrays or not isinstance(words, list) or not set(map(type, words)) <= {str}:
        raise ZooError(f"{artifact.folder} does not hold word vectors, though its manifest says so.")
    empty = None
    # Earlier releases saved no n-grams, whatever the recipe said, so the weights decide.
    if (ngrams := arrays.get("ngrams")) is not None:
        counts = arrays.get("standard_counts", np.zeros(0))
        fits = ngrams.ndim == 2 and ngrams.size and ngrams.shape[1:] == arrays["vectors"].shape[1:]
        if not fits or (config.respelling and counts.shape != (len(words),)):
            raise ZooError(f"The subwords in {artifact.folder} do not fit its word vectors.")
        respeller = Respeller(config.respelling, words, counts) if config.respelling else None
        empty = SubwordVectors(ngrams, config.splitting_language, respeller)
    model = keyed_vectors(words, arrays["vectors"], arrays.get("counts"), empty)
    model.splitting_language = config.splitting_language
    return model
