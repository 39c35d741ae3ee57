"""The recurrent classifier's vocabulary, starting weights and files.

Its embedding starts as the mean of several pretrained tables, a meta-embedding (Coates and Bollegala 2018).
"""

import re
from collections import Counter
from collections.abc import Sequence
from functools import lru_cache, partial
from pathlib import Path
from typing import Any

import numpy as np
import torch

from zoo.artifacts.results import Row, Table
from zoo.artifacts.weights import WEIGHTS, save_weights
from zoo.data.vector_files import look_up
from zoo.errors import ZooError
from zoo.families.base import Job
from zoo.families.classifier.data import require_readable
from zoo.families.classifier.model import WindowedClassifier
from zoo.families.classifier.multihead import MultiHeadTrainer
from zoo.families.classifier.network import repeat_last_output
from zoo.families.classifier.privacy import DistinctRows
from zoo.families.classifier.recurrent.config import HubEmbedding, RecurrentConfig
from zoo.families.classifier.recurrent.network import RecurrentNetwork
from zoo.families.classifier.recurrent.tokenizer import PADDING, TOKENIZER_FILE, UNKNOWN, Cleaner, RecurrentTokenizer
from zoo.files import cached
from zoo.hub.encoders import HubEncoder
from zoo.nn.layers import tune_only
from zoo.nn.saving import arrays_of
from zoo.progress import report
from zoo.recipe import HubModel
from zoo.training.optimizers import ParameterGroup

LEXICON_MIN_COUNT = 3
PLAIN_WORD = re.compile(r"(?!.*(.)\1\1)[a-z]{1,24}")
DEVIATION = 0.5


class RecurrentTrainer(MultiHeadTrainer[RecurrentConfig, RecurrentNetwork]):
    tokenizer: RecurrentTokenizer

    def prepare(self, texts: Sequence[str]) -> None:
        config, job = self.config, self.job
        self._start: dict[str, np.ndarray] = {}
        distinct = DistinctRows(texts, config.min_rows)
        if config.parent:
            artifact, parent = job.parents[config.parent]
            assert isinstance(parent, WindowedClassifier)
            assert isinstance(parent.tokenizer, RecurrentTokenizer)
            assert isinstance(parent.networks[0], RecurrentNetwork)
            self.tokenizer, self._start = parent.tokenizer, arrays_of(parent.networks[0])
            self._table = self._start["embedding"]
            require_readable(texts, artifact.manifest.name, self._unknown)
        else:
            cleaner = Cleaner(config.cleaning)
            clean, shared = _count_words(texts, cleaner), distinct.shared(map(cleaner, texts))
            kept = Counter({word: count for word, count in clean.items() if word in shared})
            self.tokenizer = _learn_vocabulary(config, kept)
            raw = Counter(chunk for text in texts for chunk in text.lower().split())
            self._table, coverage = average_embeddings(config, job, self.tokenizer.tokens, raw, clean)
            self.tables = [coverage] if coverage.rows else []
        self._tuned: set[int] | None = None
        if config.training.embedding_rate and config.min_rows > 1:
            self._tuned = distinct.shared(self.tokenizer.encode(texts))
        self.words = [token for token in self.tokenizer.tokens if token.isalpha()]
        used = [config.embeddings.get(name) for name in config.tables()]
        self.credits = [table.credit() for table in used if isinstance(table, HubModel)]

    def _unknown(self, word: str) -> list[bool]:
        return [self.tokenizer.tokens[token] == UNKNOWN for token in self.tokenizer.encode([word])[0]]

    def build_network(self, logits: int, features: np.ndarray) -> tuple[RecurrentNetwork, list[ParameterGroup]]:
        shape, settings, table = self.config.model, self.config.training, torch.from_numpy(self._table)
        network = RecurrentNetwork(len(table), shape, logits)
        if self._start:
            start = repeat_last_output(self._start, logits, self.parent_categories)
            network.load_state_dict({name: torch.from_numpy(array) for name, array in start.items()})
        else:
            network.embedding.data.copy_(table)
            network.feature_mean.copy_(torch.from_numpy(features.mean(axis=0)))
            network.feature_deviation.copy_(torch.from_numpy(features.std(axis=0)).clamp_min(0.01))
        network.embedding.requires_grad_(settings.embedding_rate > 0)
        if self._tuned is not None:
            tune_only(network.embedding, self._tuned)
        hidden = [each for name, each in network.named_parameters() if "layers." in name and each.ndim == 2]
        others = [each for each in network.parameters() if each not in {*hidden, network.embedding}]
        embedding = [ParameterGroup([network.embedding], settings.embedding_rate)] if settings.embedding_rate else []
        return network, [ParameterGroup(others), ParameterGroup(hidden, matrices=True), *embedding]

    def save(self, folder: Path) -> int:
        arrays: dict[str, np.ndarray] = {}
        for fold, network in enumerate(self.networks):
            own = arrays_of(network)
            if fold and torch.equal(network.embedding, self.networks[0].embedding):
                del own["embedding"]
            arrays |= {f"{fold}.{name}": array for name, array in own.items()}
        save_weights(folder / WEIGHTS, arrays, self.config.storage)
        self.tokenizer.save(folder / TOKENIZER_FILE)
        return sum(array.size for array in arrays.values())


def _count_words(texts: Sequence[str], cleaner: Cleaner) -> Counter[str]:
    words: Counter[str] = Counter()
    for chunk, count in Counter(chunk for text in texts for chunk in cleaner.chunks(text)).items():
        for word in cleaner.words(chunk):
            words[word] += count
    return words


def _learn_vocabulary(config: RecurrentConfig, counts: Counter[str]) -> RecurrentTokenizer:
    table = config.embeddings.get(config.tokenizer.pieces or "")
    if isinstance(table, HubModel) and config.tokenizer.whole_words:
        tokens = _fitted_pieces(table, counts, config.tokenizer.whole_words)
    elif isinstance(table, HubModel):
        # Pieces in other scripts are kept only as far as the training text has them.
        seen = set("".join(counts))
        tokens = [piece for piece in hub_pieces(table) if piece.isascii() or set(piece) - {"#"} <= seen]
    else:
        tokens = [word for word, _ in counts.most_common()]
    if not tokens:
        raise ZooError(
            f"No word is in {config.min_rows} distinct rows, so the model would have none. "
            "Add rows, or put spaces between the words."
        )
    tokens = [PADDING, UNKNOWN, *tokens][: config.tokenizer.size]
    known = dict.fromkeys([*(word for word, count in counts.most_common() if count >= LEXICON_MIN_COUNT), *tokens])
    lexicon = list(filter(PLAIN_WORD.fullmatch, known)) if config.cleaning.needs_lexicon else []
    return RecurrentTokenizer(tokens, lexicon, config)


def _fitted_pieces(model: HubModel, counts: Counter[str], whole_words: int) -> list[str]:
    """Vocabulary trimming: single characters, to spell any word, then common words and other words' pieces by use."""
    pieces = dict.fromkeys(hub_pieces(model))
    used = Counter({word: count for word, count in counts.items() if count >= whole_words})
    rare = [word for word in counts if word not in used]
    tokenizer = _hub_table(model.repository, model.commit)[0]
    for word, split in zip(rare, tokenizer.backend_tokenizer.encode_batch(rare), strict=True):
        used.update({piece: counts[word] for piece in split.tokens if piece in pieces})
    characters = [piece for piece in pieces if piece.isascii() and len(piece.removeprefix("##")) == 1]
    return list(dict.fromkeys([*characters, *(token for token, _ in used.most_common())]))


def hub_pieces(model: HubModel) -> list[str]:
    """A Hub model's WordPiece vocabulary in its order, without unused or special tokens."""
    tokenizer = _hub_table(model.repository, model.commit)[0]
    pieces = sorted(tokenizer.get_vocab().items(), key=lambda item: item[1])
    if not any(piece.startswith("##") and piece[2:].isalpha() for piece, _ in pieces):
        raise ZooError(f"'tokenizer.pieces' needs a WordPiece vocabulary, as BERT has. {model.repository} has another.")
    return [piece for piece, _ in pieces if piece == piece.lower() and not piece.startswith("[unused")]


def average_embeddings(
    config: RecurrentConfig, job: Job, tokens: Sequence[str], raw: Counter[str], clean: Counter[str]
) -> tuple[np.ndarray, Table]:
    """A row for each token, and the coverage of the words counted before and after clean-up."""
    words = list(dict.fromkeys([*tokens, *raw, *clean]))
    used = [config.embeddings.get(name) for name in config.tables()]
    encoded = [
        _encoded(table, tokens, job.device) for table in used if isinstance(table, HubEmbedding) and table.encoded
    ]
    random = np.random.default_rng(config.seed)
    width = config.model.embedding_width - sum(part.shape[1] for part in encoded)
    tables: list[np.ndarray] = []
    coverage: list[Row] = []
    for name in config.tables():
        vectors, listed = _look_up(name, config, job, words)
        own = {word for word, known in zip(words, listed, strict=True) if known}
        fractions = [fraction for counts in (raw, clean) for fraction in _covered(counts, own)]
        report(f"'{name}' covers {fractions[2]:.1%} of the words and {fractions[3]:.1%} of the text, after clean-up")
        coverage.append([name, *fractions])
        vectors = vectors[: len(tokens)]
        if not (known := vectors.any(axis=1)).any():
            raise ZooError(f"The embedding table '{name}' has none of the vocabulary's words.")
        vectors[~known] = random.normal(vectors[known].mean(), vectors[known].std(), ((~known).sum(), vectors.shape[1]))
        tables.append(_standardized(vectors, width))
    mean = np.mean(tables, axis=0) if tables else random.normal(size=(len(tokens), width))
    columns = ["table", "words as typed", "text as typed", "words after clean-up", "text after clean-up"]
    table = Table(title="Share that has an embedding of its own", columns=columns, rows=coverage)
    return (DEVIATION * np.hstack([mean / mean.std(), *encoded])).astype(np.float32), table


def _look_up(name: str, config: RecurrentConfig, job: Job, words: list[str]) -> tuple[np.ndarray, np.ndarray]:
    """Each word's vector, which may be made of its pieces or be zeros, and whether the table lists the word whole."""
    if name not in config.embeddings:
        return look_up(job.data[name].files[0], words, job.data[name].source.encoding)
    table = config.embeddings[name]
    if isinstance(table, HubModel):
        tokenizer, matrix = _hub_table(table.repository, table.commit)
        listed, unknown = tokenizer.get_vocab(), tokenizer.unk_token_id
        split = tokenizer([f" {word}" for word in words], add_special_tokens=False, verbose=False)["input_ids"]
        pieces = [
            [listed[word]] if word.startswith("##") and word in listed else [each for each in ids if each != unknown]
            for word, ids in zip(words, split, strict=True)
        ]
        vectors = np.array([matrix[ids].sum(axis=0) / max(1, len(ids)) for ids in pieces])
        return vectors, np.array([len(ids) == 1 for ids in pieces])
    artifact = job.parents[table.parent].artifact
    model: Any = job.parents[table.parent].model  # Of another family, whose classes this one may not import.
    if artifact.manifest.task == "word-vectors":
        known = np.array([word in model.key_to_index for word in words])
        return model.vectors[[model.key_to_index.get(word, 0) for word in words]] * known[:, None], known
    if artifact.manifest.task == "language-model":
        return model.embed_words(words), np.array([len(model.tokenizer.encode(word)) == 1 for word in words])
    raise ZooError(f"'embeddings.{name}' needs word vectors or a language model, which {artifact.reference} is not.")


def _encoded(table: HubEmbedding, tokens: Sequence[str], device: str | None) -> np.ndarray:
    """A model that was trained for the task knows much of a word that its embedding row does not show."""
    words = [token.removeprefix("##") for token in tokens]

    def build(part: list[str], folder: Path) -> None:
        report(f"Encoding {len(part):,} words with {table.repository}")
        np.save(folder / "states.npy", HubEncoder(table.repository, table.commit, device).embed(part))

    states: dict[str, np.ndarray] = {}
    # Only the few pieces in other scripts depend on the training text, so the rest are cached apart from them.
    for is_ascii in (True, False):
        if part := sorted({word for word in words if word.isascii() == is_ascii}):
            folder = cached("words-encoded", [table.repository, table.commit, part], partial(build, part))
            states |= zip(part, np.load(folder / "states.npy"), strict=True)
    return _standardized(np.array([states[word] for word in words]), table.encoded)


@lru_cache(maxsize=4)
def _hub_table(repository: str, commit: str) -> tuple[Any, np.ndarray]:
    encoder = HubEncoder(repository, commit, "cpu")
    return encoder.tokenizer, encoder.network.get_input_embeddings().weight.detach().float().numpy().copy()


def _covered(counts: Counter[str], own: set[str]) -> list[float]:
    covered = [count for word, count in counts.items() if word in own]
    return [len(covered) / max(1, len(counts)), sum(covered) / max(1, counts.total())]


def _standardized(vectors: np.ndarray, width: int) -> np.ndarray:
    """Centred and of one size, so that no table drowns another. A wider one keeps its principal components."""
    vectors = vectors - vectors.mean(axis=0)
    if vectors.shape[1] > width:
        axes = np.linalg.eigh((vectors.T @ vectors).astype(np.float64))[1]
        vectors = vectors @ axes[:, : -width - 1 : -1].astype(np.float32)
    padded = np.pad(vectors, ((0, 0), (0, width - vectors.shape[1])))
    standard: np.ndarray = padded / max(padded.std(), 1e-12)
    return standard
