"""One LSTM layer as a function of its weights, so that DropConnect needs no patched module."""

from typing import Any

import torch
from torch import Tensor

from zoo.nn.devices import exact_recurrence

LayerState = tuple[Tensor, Tensor]
# Below this many steps, the fused CPU kernel spends longer rearranging its weights than using them.
FUSED_MIN_STEPS = 4
# The same for one text alone, outside training.
FUSED_MIN_STEPS_ALONE = 48


def run_lstm(inputs: Tensor, state: LayerState, weights: list[Tensor]) -> tuple[Tensor, LayerState]:
    """Run `inputs` [time, batch, width] from `state` (hidden and cell, each [batch, hidden width]).

    `weights` are torch.nn.LSTM's four, in its order. Everything is computed in the type of `inputs`.
    """
    hidden, cell = (part.to(inputs.dtype) for part in state)
    if inputs.device.type == "cpu" and (inputs.dtype == torch.bfloat16 or _is_short(inputs)):
        input_weight, hidden_weight, input_bias, hidden_bias = (weight.to(inputs.dtype) for weight in weights)
        gates = (inputs @ input_weight.T).add_(input_bias + hidden_bias)
        outputs, cell = _Recurrence.apply(gates, hidden, cell, hidden_weight)
        return outputs, (outputs[-1], cell)
    if inputs.is_cuda:
        # cuDNN wants the weights as views of one buffer, and warns at every step otherwise.
        flat = torch.cat([weight.flatten() for weight in weights]).to(inputs.dtype)
        parts = flat.split([weight.numel() for weight in weights])
        weights = [part.view_as(weight) for part, weight in zip(parts, weights, strict=True)]
    with exact_recurrence(inputs):
        outputs, hidden, cell = torch.lstm(
            inputs,
            (hidden[None], cell[None]),
            [weight.to(inputs.dtype) for weight in weights],
            has_biases=True,
            num_layers=1,
            dropout=0.0,
            train=torch.is_grad_enabled(),
            bidirectional=False,
            batch_first=False,
        )
    return outputs, (hidden[0], cell[0])


def _is_short(inputs: Tensor) -> bool:
    alone = inputs.shape[1] == 1 and torch.is_inference_mode_enabled()
    return len(inputs) < (FUSED_MIN_STEPS_ALONE if alone else FUSED_MIN_STEPS)


class _Recurrence(torch.autograd.Function):
    """The sequential part of an LSTM, which overwrites `gates` [time, batch, 4 * width].

    All that does not depend on the step before is one large operation outside the loops. That makes it
    faster than torch's own kernel in bfloat16 on a CPU.
    """

    @staticmethod
    def forward(context: Any, gates: Tensor, hidden: Tensor, cell: Tensor, weight: Tensor) -> tuple[Tensor, Tensor]:
        steps, (batch, width) = len(gates), hidden.shape
        gates = gates.detach()
        hiddens, cells = (gates.new_empty(steps + 1, batch, width) for _ in range(2))
        tanh_cells = gates.new_empty(steps, batch, width)
        hiddens[0], cells[0] = hidden, cell
        transposed = weight.T if _is_short(gates) else weight.T.contiguous()
        for step in range(steps):
            input_gate, forget_gate, cell_gate, output_gate = (
                gates[step].addmm_(hiddens[step], transposed).chunk(4, dim=1)
            )
            torch.mul(forget_gate.sigmoid_(), cells[step], out=cells[step + 1]).addcmul_(
                input_gate.sigmoid_(), cell_gate.tanh_()
            )
            torch.mul(output_gate.sigmoid_(), torch.tanh(cells[step + 1], out=tanh_cells[step]), out=hiddens[step + 1])
        context.save_for_backward(gates, hiddens, cells, tanh_cells, weight)
        return hiddens[1:], cells[-1]

    @staticmethod
    def backward(context: Any, output_gradients: Tensor, cell_gradient: Tensor) -> tuple[Tensor, ...]:
        gates, hiddens, cells, tanh_cells, weight = context.saved_tensors
        input_gate, forget_gate, cell_gate, output_gate = gates.chunk(4, dim=2)
        sigmoid_slope, tanh_slope = torch.ops.aten.sigmoid_backward, torch.ops.aten.tanh_backward
        # Each gate's local derivative; the loop scales it into the gate's gradient in place.
        gradients = torch.empty_like(gates)
        by_gate = gradients.unflatten(2, (4, -1))
        sigmoid_slope(cell_gate, input_gate, grad_input=by_gate[:, :, 0])
        sigmoid_slope(cells[:-1], forget_gate, grad_input=by_gate[:, :, 1])
        tanh_slope(input_gate, cell_gate, grad_input=by_gate[:, :, 2])
        sigmoid_slope(tanh_cells, output_gate, grad_input=by_gate[:, :, 3])
        through_output = tanh_slope(output_gate, tanh_cells)

        hidden_gradient = torch.zeros_like(cell_gradient)
        cell_gradient = cell_gradient.clone()
        for step in reversed(range(len(gates))):
            hidden_gradient += output_gradients[step]
            cell_gradient.addcmul_(hidden_gradient, through_output[step])
            by_gate[step, :, :3].mul_(cell_gradient[:, None])
            by_gate[step, :, 3].mul_(hidden_gradient)
            cell_gradient *= forget_gate[step]
            hidden_gradient = gradients[step] @ weight
        weight_gradient = gradients.flatten(0, 1).T @ hiddens[:-1].flatten(0, 1)
        return gradients, hidden_gradient, cell_gradient, weight_gradient
