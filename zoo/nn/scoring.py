"""Scoring token ids with an AWD-LSTM: each text alone, or one continuous stream."""

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from zoo.batching import END, Limits, length_batches
from zoo.nn.awd_lstm import AwdLstm, AwdLstmEncoder

CPU_LOGIT_ROWS, GPU_LOGITS = 256, 2**26
STREAM_WINDOW = 256
MAX_STREAM_ROWS, MIN_ROW_TOKENS = 32, 5000
BATCH_LIMITS = Limits(rows=128)
# The fewest steps in a window. A CPU gains from dropping a text soon after it ends, and a GPU from fewer calls.
CPU_WINDOW, GPU_WINDOW = 4, 32
WINDOW_POSITIONS = 2048
# A CPU reads one text sooner in long windows: see `zoo.nn.spans`.
LONE_WINDOW = 32768


class Scores(NamedTuple):
    """For each text: its natural log probability, the tokens predicted, and how many of them ranked first."""

    log_probabilities: np.ndarray
    tokens: np.ndarray
    hits: np.ndarray | None

    @property
    def loss(self) -> float:
        return float(-self.log_probabilities.sum() / self.tokens.sum())


@torch.no_grad()
def score(network: AwdLstm, texts: Sequence[Sequence[int]]) -> Scores:
    """Score each text alone, its end included."""
    log_probabilities, hits = np.zeros(len(texts)), np.zeros(len(texts))
    for rows, states, targets, mask in windows(network.encoder, texts):
        owners = np.array(rows)[mask.nonzero()[:, 1].cpu().numpy()]
        chosen, first = _predict(network, states[mask], targets[mask])
        np.add.at(log_probabilities, owners, chosen)
        np.add.at(hits, owners, first)
    return Scores(log_probabilities, np.array([len(text) + 1 for text in texts]), hits)


@torch.no_grad()
def score_stream(network: AwdLstm, stream: np.ndarray) -> Scores:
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
def stream_loss(network: AwdLstm, stream: np.ndarray) -> float:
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


def _predict(network: AwdLstm, states: Tensor, targets: Tensor) -> tuple[np.ndarray, np.ndarray]:
    rows = max(1, GPU_LOGITS // len(network.output_bias)) if states.is_cuda else CPU_LOGIT_ROWS
    chosen, first = [], []
    for block, wanted in zip(states.split(rows), targets.split(rows), strict=True):
        logits = network.logits(block)
        logits -= logits.amax(dim=1, keepdim=True)
        own = logits.gather(1, wanted[:, None])[:, 0]
        # On a CPU, a power of 2 takes a third of the time that log_softmax does.
        chosen.append(own - logits.mul_(math.log2(math.e)).exp2_().sum(dim=1).log_())
        first.append(own == 0)
    return torch.cat(chosen).cpu().numpy().astype(np.float64), torch.cat(first).cpu().numpy()


class Window(NamedTuple):
    """A span of some texts, which `rows` index.

    `states` [time, rows, width] follow reading the start token and each token; `targets` [time, rows] are the
    tokens that come next, ending with END; `mask` [time, rows] is false past a text's end.
    """

    rows: list[int]
    states: Tensor
    targets: Tensor
    mask: Tensor


def windows(encoder: AwdLstmEncoder, texts: Sequence[Sequence[int]]) -> Iterator[Window]:
    """Encode texts of like length together, dropping each from its batch once it has ended."""
    device = encoder.embedding.device
    least = CPU_WINDOW if device.type == "cpu" else GPU_WINDOW
    for batch in length_batches([len(text) for text in texts], BATCH_LIMITS):
        rows = batch.tolist()
        marked = [[END, *texts[row], END] for row in rows]
        lengths = np.array([len(ids) - 1 for ids in marked])
        state, start = encoder.initial_state(len(rows)), 0
        while alive := int((lengths > start).sum()):
            # A few long texts get long windows, up to where the first of them ends.
            most = LONE_WINDOW if alive == 1 and device.type == "cpu" else WINDOW_POSITIONS // alive
            steps = max(least, min(most, lengths[alive - 1] - start))
            steps = min(steps, lengths[0] - start)
            block = np.full((steps + 1, alive), END)
            for column in range(alive):
                span = marked[column][start : start + steps + 1]
                block[: len(span), column] = span
            ids = torch.from_numpy(block).to(device)
            states, _, state = encoder(ids[:-1], [(hidden[:alive], cell[:alive]) for hidden, cell in state])
            mask = np.arange(start, start + steps)[:, None] < lengths[:alive]
            yield Window(rows[:alive], states, ids[1:], torch.from_numpy(mask).to(device))
            start += steps
