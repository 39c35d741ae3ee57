"""A classifier that reads a long text in windows, and finds whatever any of them holds."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import NamedTuple, Protocol

import numpy as np
import torch
from torch import Tensor, nn

from zoo.families.classifier.heads.config import Learned
from zoo.families.classifier.model import Classifier, probabilities
from zoo.texts import chunks

MAX_OVERLAP = 24
WINDOWS_AT_ONCE = 2048
# The logit of a text with no tokens.
NOTHING = -20.0


class Tokenizer(Protocol):
    max_tokens: int

    def encode(self, texts: Sequence[str]) -> list[list[int]]: ...


class Network(nn.Module, ABC):
    """`output` has a row for each head and output while training, and one blended head's rows afterwards."""

    output: nn.Linear

    @abstractmethod
    def forward(self, texts: Sequence[Sequence[int]], features: Tensor) -> Tensor:
        """Logits [texts, heads * outputs] for token ids and `text_features`."""


class Reading(NamedTuple):
    """The `logits` of every window. Text i's windows begin at `starts[i]`."""

    logits: np.ndarray
    starts: np.ndarray

    def highest(self) -> np.ndarray:
        found: np.ndarray = np.maximum.reduceat(self.logits, self.starts)
        return found


def text_features(texts: Sequence[str]) -> np.ndarray:
    """Each text's share of capitals and its share of distinct words, as it was typed."""
    rows = [
        (sum(map(str.isupper, text)) / max(1, len(text)), len(set(words := text.split())) / max(1, len(words)))
        for text in texts
    ]
    return np.array(rows, np.float32).reshape(-1, 2)


def windows(ids: Sequence[int], size: int) -> list[Sequence[int]]:
    """Overlapping stretches of equal length that cover `ids`."""
    if len(ids) <= size:
        return [ids or [0]]
    overlap = min(MAX_OVERLAP, size // 4)
    count = -(-(len(ids) - overlap) // (size - overlap))
    length = -(-(len(ids) - overlap) // count) + overlap
    return [ids[start : start + length] for start in np.linspace(0, len(ids) - length, count).round().astype(int)]


@torch.no_grad()
def read(network: Network, encoded: Sequence[Sequence[int]], features: np.ndarray, size: int) -> Reading:
    cut = [windows(ids, size) for ids in encoded]
    counts = np.array([len(each) for each in cut])
    owners = np.repeat(np.arange(len(cut)), counts)
    device = next(network.parameters()).device
    blocks = []
    for block in chunks(zip((window for each in cut for window in each), owners, strict=True), WINDOWS_AT_ONCE):
        texts, rows = zip(*block, strict=True)
        blocks.append(network(texts, torch.from_numpy(features[list(rows)]).to(device)).float().cpu().numpy())
    return Reading(np.concatenate(blocks).astype(np.float64), np.cumsum(counts) - counts)


def label_probabilities(logits: np.ndarray, multi_label: bool) -> np.ndarray:
    return probabilities(logits if multi_label else np.pad(logits, ((0, 0), (1, 0))), multi_label)


class Detector(Classifier):
    """The mean probability over `networks`, one for each fold."""

    detects = True

    def __init__(self, networks: Sequence[Network], tokenizer: Tokenizer, learned: Learned) -> None:
        super().__init__(learned.labels, learned.multi_label, learned.thresholds)
        self.networks, self.tokenizer = networks, tokenizer

    def _probabilities(self, texts: list[str]) -> np.ndarray:
        encoded, features = self.tokenizer.encode(texts), text_features(texts)
        empty = np.array([[not ids] for ids in encoded])
        each = (read(network, encoded, features, self.tokenizer.max_tokens).highest() for network in self.networks)
        found: np.ndarray = np.mean(
            [label_probabilities(np.where(empty, NOTHING, logits), self.multi_label) for logits in each], axis=0
        )
        return found
