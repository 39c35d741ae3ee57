"""An LSTM layer that only reads, on a CPU in float32.

torch's kernel rearranges the weights at each call, and here they are packed once. The gates are computed by NumPy,
whose calls cost less than torch's, and whose rounding does not depend on where a row is in its batch.
"""

from collections.abc import Iterator
from functools import cache

import numpy as np
import torch
from torch import Tensor

from zoo.nn.lstm import LayerState, fused_lstm
from zoo.nn.products import kept_projection

# Inputs are projected for at most this many positions at once, which then stay in the cache.
BLOCK_POSITIONS = 256
# For this many steps of one text, the kernel wins back the time that it spends on the weights.
FUSED_STEPS = 96


def infer_lstm(
    inputs: Tensor, state: LayerState, weights: list[Tensor], ids: Tensor | None = None
) -> tuple[Tensor, LayerState]:
    """What `run_lstm` gives. If `inputs` are the embeddings of `ids`, each distinct one is projected once."""
    steps, batch, _ = inputs.shape
    if batch == 1 and steps >= FUSED_STEPS:
        return fused_lstm(inputs, state, weights)
    input_weight, hidden_weight, input_bias, hidden_bias = weights
    width, project = hidden_weight.shape[1], kept_projection(hidden_weight)
    scale, shift = _gate_constants(width)
    # It has the projection's padding, so that no step needs a copy.
    hiddens = np.zeros((steps + 1, project.rows_for(batch), width), np.float32)
    hiddens[0, :batch], cell = state[0].detach().numpy(), state[1].detach().numpy()
    for step, gates in enumerate(_input_gates(inputs, input_weight, input_bias, ids)):
        gates += project(torch.from_numpy(hiddens[step]), hidden_bias).numpy()[:batch]
        gates *= scale
        np.tanh(gates, out=gates)
        gates *= scale
        gates += shift
        input_gate, forget_gate, cell_gate, output_gate = gates.reshape(batch, 4, width).swapaxes(0, 1)
        cell = forget_gate * cell
        cell += input_gate * cell_gate
        np.multiply(output_gate, np.tanh(cell), out=hiddens[step + 1, :batch])
    last = torch.from_numpy(hiddens[-1, :batch].copy()), torch.from_numpy(cell)
    return torch.from_numpy(hiddens[1:, :batch]), last


def _input_gates(inputs: Tensor, weight: Tensor, bias: Tensor, ids: Tensor | None) -> Iterator[np.ndarray]:
    """For each step, what its inputs add to the gates."""
    project = kept_projection(weight)
    steps, batch, width = inputs.shape
    if ids is not None and steps > 1:
        _, firsts, places = np.unique(ids.numpy(), return_index=True, return_inverse=True)
        table = project(inputs.flatten(0, 1)[torch.from_numpy(firsts)], bias).numpy()
        yield from (table[rows] for rows in places.reshape(steps, batch))
        return
    size = max(1, BLOCK_POSITIONS // batch)
    for start in range(0, steps, size):
        yield from project(inputs[start : start + size].reshape(-1, width), bias).numpy().reshape(-1, batch, len(bias))


@cache
def _gate_constants(width: int) -> tuple[np.ndarray, np.ndarray]:
    """sigmoid(x) = (tanh(x / 2) + 1) / 2, so one tanh serves all four gates, with this scale and shift."""
    scale = np.repeat(np.array([0.5, 0.5, 1, 0.5], np.float32), width)
    return scale, 1 - scale
