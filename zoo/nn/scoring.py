"""The probability that a network gives to token ids."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from zoo.data.tokenizers import END
from zoo.nn.batches import windows
from zoo.nn.next_token import Network

CPU_LOGITS, GPU_LOGITS = 2**22, 2**26
STREAM_WINDOW = 256
MAX_STREAM_ROWS, MIN_ROW_TOKENS = 32, 5000


class Scores(NamedTuple):
    """For each text: its natural log probability, the tokens predicted, and how many of them ranked first."""

    log_probabilities: np.ndarray
    tokens: np.ndarray
    hits: np.ndarray | None

    @property
    def loss(self) -> float:
        return float(-self.log_probabilities.sum() / self.tokens.sum())


@torch.no_grad()
def score(network: Network, texts: Sequence[Sequence[int]]) -> Scores:
    """Score each text alone, its end included."""
    log_probabilities, hits = np.zeros(len(texts)), np.zeros(len(texts))
    for rows, states, targets, real in windows(network.encoder, texts):
        owners = np.array(rows)[real.nonzero()[:, 1].cpu().numpy()]
        chosen, first = _predict(network, states[real], targets[real])
        np.add.at(log_probabilities, owners, chosen)
        np.add.at(hits, owners, first)
    return Scores(log_probabilities, np.array([len(text) + 1 for text in texts]), hits)


@torch.no_grad()
def score_stream(network: Network, stream: np.ndarray) -> Scores:
    """Score texts that each begin with END, carrying the state from one to the next, as WikiText is scored."""
    ids = torch.from_numpy(np.append(stream, END).astype(np.int64)).to(network.output_bias.device)
    predictions, state = [], None
    for window, targets in zip(ids[:-1].split(STREAM_WINDOW), ids[1:].split(STREAM_WINDOW), strict=True):
        states, _, state = network.encoder(window[:, None], state)
        predictions.append(_predict(network, states[:, 0], targets))
    starts = np.flatnonzero(stream == END)
    chosen, first = (
        np.add.reduceat(np.concatenate(part), starts, dtype=float) for part in zip(*predictions, strict=True)
    )
    return Scores(chosen, np.diff(starts, append=len(stream)), first)


@torch.no_grad()
def stream_loss(network: Network, stream: np.ndarray) -> float:
    """About `score_stream`'s loss, many times sooner: a long stream is read as several, side by side."""
    rows = min(MAX_STREAM_ROWS, len(stream) // MIN_ROW_TOKENS + 1)
    length = len(stream) // rows
    positions = np.arange(length + 1)[:, None] + length * np.arange(rows)
    ids = torch.from_numpy(np.append(stream, END).astype(np.int64)[positions]).to(network.output_bias.device)
    total, state = 0.0, None
    for window, targets in zip(ids[:-1].split(STREAM_WINDOW), ids[1:].split(STREAM_WINDOW), strict=True):
        states, _, state = network.encoder(window, state)
        total -= _predict(network, states.flatten(0, 1), targets.flatten())[0].sum()
    return float(total) / (length * rows)


def _predict(network: Network, states: Tensor, targets: Tensor) -> tuple[np.ndarray, np.ndarray]:
    rows = max(1, (GPU_LOGITS if states.is_cuda else CPU_LOGITS) // len(network.output_bias))
    chosen, first = [], []
    for block, wanted in zip(states.split(rows), targets.split(rows), strict=True):
        log_probabilities = network.logits(block).log_softmax(dim=1)
        chosen.append(log_probabilities.gather(1, wanted[:, None])[:, 0])
        first.append(chosen[-1] == log_probabilities.amax(dim=1))
    return torch.cat(chosen).cpu().numpy().astype(np.float64), torch.cat(first).cpu().numpy()
