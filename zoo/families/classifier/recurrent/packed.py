"""The recurrent classifier's BiLSTM and pooling for many texts on a CPU, with no padding and no gradients."""

import itertools
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from zoo.batching import Limits, length_batches, original_order
from zoo.nn.linear import linear

# So many texts keep a step's gates in the processor's cache, and the tokens bound the memory.
PACKED_LIMITS = Limits(tokens=32768, rows=256)
# A step's rows and a table's are rounded up to these, since oneDNN keeps a kernel in memory for each shape.
STEP_ROWS, TABLE_ROWS = 32, 256


def pool_packed(network: Any, texts: Sequence[Sequence[int]]) -> Tensor:
    """What `RecurrentNetwork.pool` gives, [texts, width], for many texts and the BiLSTM alone, with no padding.

    The product of a token's embedding and the input weights is two thirds of an LSTM's arithmetic. It depends on
    nothing but the token, so here it is made once for each distinct one.
    """
    lengths = np.fromiter(map(len, texts), np.int64, len(texts))
    ids = np.fromiter(itertools.chain.from_iterable(texts), np.int64, lengths.sum())
    is_used = np.bincount(ids) > 0
    places, starts = (is_used.cumsum() - 1)[ids], lengths.cumsum() - lengths

    (layer,), width = network.layers, network.shape.lstm_width
    # tanh(x) = 2 sigmoid(2x) - 1, so with the cell gate's weights doubled, one sigmoid does for all four.
    doubling = torch.tensor([1.0, 1, 2, 1]).repeat_interleave(width)
    distinct = np.flatnonzero(is_used)
    used = network.embedding.index_select(0, torch.from_numpy(np.pad(distinct, (0, -len(distinct) % TABLE_ROWS))))
    tables, weights = [], []
    for each in (layer.onward, layer.backward):
        bias = (each.bias_ih_l0 + each.bias_hh_l0) * doubling
        tables.append(linear(used, each.weight_ih_l0 * doubling[:, None], bias))
        weights.append(each.weight_hh_l0 * doubling[:, None])

    batches = length_batches(lengths, PACKED_LIMITS)
    pooled = [_pool_group(network, tables, weights, places, starts[rows], lengths[rows]) for rows in batches]
    return torch.cat(pooled)[torch.from_numpy(original_order(batches))]


def _pool_group(
    network: Any,
    tables: list[Tensor],
    weights: list[Tensor],
    places: np.ndarray,
    starts: np.ndarray,
    lengths: np.ndarray,
) -> Tensor:
    """The texts come longest first, so those that are still being read at a step are the first so many."""
    mask = np.arange(lengths[0])[:, None] < lengths
    (times, rows), alive = mask.nonzero(), mask.sum(axis=1)
    tokens = (starts[rows] + times, starts[rows] + lengths[rows] - 1 - times)
    runs = [
        _run_lstm(table, weight, torch.from_numpy(places[each]), alive.tolist())
        for table, weight, each in zip(tables, weights, tokens, strict=True)
    ]
    # For each text in turn, where each direction left the state of each of its tokens.
    (rows, times), steps = mask.T.nonzero(), alive.cumsum() - alive
    indexes = [torch.from_numpy(steps[each] + rows) for each in (times, lengths[rows] - 1 - times)]
    offsets, owners = torch.from_numpy(lengths.cumsum() - lengths), torch.from_numpy(rows)

    def summed(token_weights: Tensor) -> Tensor:
        sums = [
            nn.functional.embedding_bag(index, states, offsets, mode="sum", per_sample_weights=token_weights)
            for index, (states, _) in zip(indexes, runs, strict=True)
        ]
        return torch.cat(sums, dim=1) / torch.bincount(owners, token_weights)[:, None]

    parts = []
    for attention in network.attentions:
        halves = attention.score.weight[0].chunk(2)
        scores = sum((states @ half)[index] for index, (states, _), half in zip(indexes, runs, halves, strict=True))
        parts.append(summed((scores + attention.score.bias).tanh().exp()))
    poolings = {"mean": summed(torch.ones(len(owners))), "max": torch.cat([largest for _, largest in runs], dim=1)}
    return torch.cat(parts + [poolings[name] for name in network.shape.pooling], dim=1)


def _run_lstm(table: Tensor, weight: Tensor, ids: Tensor, alive: list[int]) -> tuple[Tensor, Tensor]:
    """One direction: the states for `ids`, which go step by step, and each text's largest."""
    width = weight.shape[1]
    states, buffer = table.new_zeros(len(ids) + STEP_ROWS, width), table.new_empty(alive[0], 4 * width)
    # Twice the cell states, so that their tanh is a sigmoid too, which torch computes several times as fast.
    cells = table.new_zeros(alive[0], width)
    largest, count, previous, start = torch.full_like(cells, -torch.inf), 0, 0, 0
    for step_ids in ids.split(alive):
        if len(step_ids) != count:
            count = len(step_ids)
            gates, cell, best = buffer[:count], cells[:count], largest[:count]
            input_gate, forget_gate, cell_gate, output_gate = gates.chunk(4, dim=1)
        torch.index_select(table, 0, step_ids, out=gates)
        if start and count < STEP_ROWS:
            gates.addmm_(states[previous : previous + count], weight.T)
        elif start:
            gates.add_(linear(states[previous : previous + count + -count % STEP_ROWS], weight)[:count])
        gates.sigmoid_()
        cell.mul_(forget_gate).addcmul_(input_gate, cell_gate, value=4).sub_(input_gate, alpha=2)
        hidden = torch.sigmoid(cell, out=states[start : start + count]).mul_(output_gate)
        torch.maximum(best, hidden.add_(hidden).sub_(output_gate), out=best)
        previous, start = start, start + count
    return states, largest
