"""Predicting for many texts at once with the BiLSTM alone, doing no work twice and none on padding.

The product of a token's embedding and the input weights is two thirds of an LSTM's arithmetic. It depends on nothing
but the token, so here it is made once for each distinct one.
"""

import itertools
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

# So many texts keep a step's gates in the processor's cache, and the tokens bound the memory.
ROWS, TOKENS = 256, 32768


def pool_packed(network: Any, texts: Sequence[Sequence[int]]) -> Tensor:
    """What `Recurrent.pool` gives, [texts, width]."""
    lengths = np.fromiter(map(len, texts), np.int64, len(texts))
    ids = np.fromiter(itertools.chain.from_iterable(texts), np.int64, lengths.sum())
    is_used = np.bincount(ids) > 0
    places, starts = (is_used.cumsum() - 1)[ids], lengths.cumsum() - lengths

    (layer,), width = network.layers, network.shape.lstm_width
    # tanh(x) = 2 sigmoid(2x) - 1, so with the third gate's weights doubled, one sigmoid does for all four.
    doubling = torch.tensor([1.0, 1, 2, 1]).repeat_interleave(width)
    used, tables, weights = network.embedding[torch.from_numpy(np.flatnonzero(is_used))], [], []
    for each in (layer.onward, layer.backward):
        bias = (each.bias_ih_l0 + each.bias_hh_l0) * doubling
        tables.append(torch.addmm(bias, used, each.weight_ih_l0.T * doubling))
        weights.append((each.weight_hh_l0.T * doubling).contiguous())

    order = left = np.argsort(-lengths, kind="stable")
    pooled = []
    while len(left):
        rows, left = np.split(left, [min(ROWS, max(1, TOKENS // lengths[left[0]]))])
        pooled.append(_pool_group(network, tables, weights, places, starts[rows], lengths[rows]))
    return torch.cat(pooled)[torch.from_numpy(np.argsort(order))]


def _pool_group(
    network: Any,
    tables: list[Tensor],
    weights: list[Tensor],
    places: np.ndarray,
    starts: np.ndarray,
    lengths: np.ndarray,
) -> Tensor:
    """The texts come longest first, so those that are still being read at a step are the first so many."""
    real = np.arange(lengths[0])[:, None] < lengths
    (times, rows), alive = real.nonzero(), real.sum(axis=1)
    tokens = (starts[rows] + times, starts[rows] + lengths[rows] - 1 - times)
    runs = [
        _run(table, weight, torch.from_numpy(places[each]), alive.tolist())
        for table, weight, each in zip(tables, weights, tokens, strict=True)
    ]
    # For each text in turn, where each direction left the state of each of its tokens.
    (rows, times), steps = real.T.nonzero(), alive.cumsum() - alive
    indexes = [torch.from_numpy(steps[each] + rows) for each in (times, lengths[rows] - 1 - times)]
    offsets, owners = torch.from_numpy(lengths.cumsum() - lengths), torch.from_numpy(rows)

    def summed(shares: Tensor) -> Tensor:
        sums = [
            nn.functional.embedding_bag(index, states, offsets, mode="sum", per_sample_weights=shares)
            for index, (states, _) in zip(indexes, runs, strict=True)
        ]
        return torch.cat(sums, dim=1) / torch.bincount(owners, shares)[:, None]

    parts = []
    for attention in network.attentions:
        halves = attention.score.weight[0].chunk(2)
        scores = sum((states @ half)[index] for index, (states, _), half in zip(indexes, runs, halves, strict=True))
        parts.append(summed((scores + attention.score.bias).tanh().exp()))
    poolings = {"mean": summed(torch.ones(len(owners))), "max": torch.cat([largest for _, largest in runs], dim=1)}
    return torch.cat(parts + [poolings[name] for name in network.shape.pooling], dim=1)


def _run(table: Tensor, weight: Tensor, ids: Tensor, alive: list[int]) -> tuple[Tensor, Tensor]:
    """One direction: the states for `ids`, which go step by step, and each text's largest."""
    width = len(weight)
    states, buffer = table.new_empty(len(ids), width), table.new_empty(alive[0], 4 * width)
    hidden, cells = table.new_zeros(2, alive[0], width)
    largest, count = torch.full_like(cells, -torch.inf), 0
    for step_ids, output in zip(ids.split(alive), states.split(alive), strict=True):
        if len(step_ids) != count:
            count = len(step_ids)
            gates, hidden, cell, best = (each[:count] for each in (buffer, hidden, cells, largest))
            write, keep, candidate, show = gates.chunk(4, dim=1)
        torch.index_select(table, 0, step_ids, out=gates).addmm_(hidden, weight).sigmoid_()
        cell.mul_(keep).addcmul_(write, candidate, value=2).sub_(write)
        hidden = torch.tanh(cell, out=output).mul_(show)
        torch.maximum(best, hidden, out=best)
    return states, largest
