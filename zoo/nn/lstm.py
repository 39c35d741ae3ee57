"""One LSTM layer as a function of its weights, so that DropConnect needs no patched module."""

from typing import Any

import torch
from torch import Tensor

from zoo.nn.devices import exact_recurrence
from zoo.nn.products import Projection, suits_onednn, summed_outer_products

LayerState = tuple[Tensor, Tensor]
State = list[LayerState]
# `_CpuLstm`'s operations are too small for more threads to share, so in float32 those are left to torch's kernel.
FEW_THREADS = 2


def run_lstm(inputs: Tensor, state: LayerState, weights: list[Tensor]) -> tuple[Tensor, LayerState]:
    """Run `inputs` [time, batch, width] from `state` (hidden and cell, each [batch, hidden width]).

    `weights` are torch.nn.LSTM's four, in its order. Everything is computed in the type of `inputs`.
    """
    hidden, cell = (part.to(inputs.dtype) for part in state)
    is_quicker = inputs.dtype == torch.bfloat16 or (suits_onednn(weights[1]) and torch.get_num_threads() <= FEW_THREADS)
    if inputs.is_cpu and is_quicker:
        outputs, cell = _CpuLstm.apply(inputs, hidden, cell, *(weight.to(inputs.dtype) for weight in weights))
        return outputs, (outputs[-1], cell)
    return fused_lstm(inputs, (hidden, cell), weights)


def fused_lstm(inputs: Tensor, state: LayerState, weights: list[Tensor]) -> tuple[Tensor, LayerState]:
    """The same by torch's own kernel, for a `state` that has the type of `inputs`."""
    if inputs.is_cuda:
        # cuDNN wants the weights as views of one buffer, and warns at every step otherwise.
        flat = torch.cat([weight.flatten() for weight in weights]).to(inputs.dtype)
        parts = flat.split([weight.numel() for weight in weights])
        weights = [part.view_as(weight) for part, weight in zip(parts, weights, strict=True)]
    with exact_recurrence(inputs):
        outputs, hidden, cell = torch.lstm(
            inputs,
            [part[None] for part in state],
            [weight.to(inputs.dtype) for weight in weights],
            has_biases=True,
            num_layers=1,
            dropout=0.0,
            train=torch.is_grad_enabled(),
            bidirectional=False,
            batch_first=False,
        )
    return outputs, (hidden[0], cell[0])


class _CpuLstm(torch.autograd.Function):
    """An LSTM layer that trains faster on a CPU than torch's own kernel does.

    Each step has tensors of its own. They stay in the cache while they are used, and are small enough for the allocator
    to reuse, whereas one tensor for a whole window would be fresh memory each time.
    """

    @staticmethod
    def forward(context: Any, inputs: Tensor, hidden: Tensor, cell: Tensor, *weights: Tensor) -> tuple[Tensor, Tensor]:
        weight, bias = torch.cat(weights[:2], dim=1), weights[2] + weights[3]
        project, (steps, batch, split) = Projection(weight), inputs.shape
        # What each step reads: its input, and the hidden state before it.
        read = inputs.new_empty(steps + 1, batch, weight.shape[1])
        read[:-1, :, :split], read[0, :, split:] = inputs, hidden
        saved = []
        for step in range(steps):
            gates = project(read[step], bias)
            # Whole rows are quicker than parts of them, so the sigmoid also goes over the cell gate's unused columns.
            cell_gate = gates.chunk(4, dim=1)[2].contiguous().tanh()
            input_gate, forget_gate, _, output_gate = gates.sigmoid_().chunk(4, dim=1)
            before, cell = cell, (forget_gate * cell).addcmul_(input_gate, cell_gate)
            tanh_cell = cell.tanh()
            torch.mul(output_gate, tanh_cell, out=read[step + 1, :, split:])
            saved += [gates, cell_gate, before, tanh_cell]
        context.save_for_backward(weight, read, *saved)
        return read[1:, :, split:].contiguous(), cell

    @staticmethod
    def backward(context: Any, output_gradients: Tensor, cell_gradient: Tensor) -> tuple[Tensor | None, ...]:
        weight, read, *saved = context.saved_tensors
        sigmoid_slope, tanh_slope = torch.ops.aten.sigmoid_backward, torch.ops.aten.tanh_backward
        steps, batch, width = output_gradients.shape
        project, split = Projection(weight.T), weight.shape[1] - width
        gradients, input_gradients = read.new_empty(steps, batch, 4 * width), read.new_empty(steps, batch, split)
        hidden_gradient = torch.zeros_like(cell_gradient)
        for step in reversed(range(steps)):
            gates, cell_gate, before, tanh_cell = saved[4 * step : 4 * step + 4]
            input_gate, forget_gate, _, output_gate = gates.chunk(4, dim=1)
            hidden_gradient = hidden_gradient + output_gradients[step]
            cell_gradient = tanh_slope(hidden_gradient * output_gate, tanh_cell).add_(cell_gradient)
            by_gate = gradients[step].chunk(4, dim=1)
            sigmoid_slope(cell_gradient * cell_gate, input_gate, grad_input=by_gate[0])
            sigmoid_slope(cell_gradient * before, forget_gate, grad_input=by_gate[1])
            tanh_slope(cell_gradient * input_gate, cell_gate, grad_input=by_gate[2])
            sigmoid_slope(hidden_gradient * tanh_cell, output_gate, grad_input=by_gate[3])
            cell_gradient *= forget_gate
            input_gradients[step], hidden_gradient = project(gradients[step]).split([split, width], dim=1)
        if not any(context.needs_input_grad[3:]):
            return input_gradients, hidden_gradient, cell_gradient, None, None, None, None
        gradients = gradients.flatten(0, 1)
        weight_gradients = summed_outer_products(gradients, read[:-1].flatten(0, 1)).split([split, width], dim=1)
        bias_gradient = gradients.sum(dim=0)
        return input_gradients, hidden_gradient, cell_gradient, *weight_gradients, bias_gradient, bias_gradient
