"""A fused linear layer and cross-entropy, computed in blocks so that a whole batch's logits are never held."""

from typing import Any

import torch
from torch import Tensor

from zoo.nn.products import Projection, summed_outer_products

# Logits held at once: on a CPU they should stay in its cache, while a GPU wants large blocks.
CPU_BLOCK, GPU_BLOCK = 2**22, 2**28
ROW_MULTIPLE = 256


def output_loss(states: Tensor, weight: Tensor, bias: Tensor, targets: Tensor) -> Tensor:
    """The mean cross-entropy of `states @ weight.T + bias` [rows, classes] against `targets` [rows]."""
    with torch.autocast(states.device.type, enabled=False):
        loss: Tensor = _OutputLoss.apply(states, weight, bias, targets)
    return loss


class _OutputLoss(torch.autograd.Function):
    """Computes the gradients during the forward pass, while each block of logits is at hand."""

    @staticmethod
    def forward(context: Any, states: Tensor, weight: Tensor, bias: Tensor, targets: Tensor) -> Tensor:
        rows = ROW_MULTIPLE * max(1, (CPU_BLOCK if states.is_cpu else GPU_BLOCK) // len(weight) // ROW_MULTIPLE)
        exact, weight, bias = weight.dtype, weight.to(states.dtype), bias.to(states.dtype)
        to_logits, to_states = Projection(weight), Projection(weight.T)
        state_gradients: list[Tensor] = []
        sums: list[Tensor] = []
        for block, wanted in zip(states.split(rows), targets.split(rows), strict=True):
            errors = to_logits(block, bias)
            torch.softmax(errors, dim=1, out=errors)
            # Indexing, not scatter_, which copies a bfloat16 tensor to float32 and back.
            places = torch.arange(len(block), device=block.device), wanted
            chosen = errors[places]
            errors[places] = chosen - 1
            state_gradients.append(to_states(errors))
            log_probability = chosen.to(exact).clamp_min_(torch.finfo(exact).tiny).log_().sum()
            parts = log_probability, summed_outer_products(errors, block), errors.sum(dim=0)
            if sums:
                torch._foreach_add_(sums, parts)
            else:
                sums = [part.to(exact) for part in parts]
            # The next block then takes the same memory. Fresh memory of this size costs more than filling it.
            del errors, parts
        total, weight_gradient, bias_gradient = sums
        state_gradient = torch.cat(state_gradients) if len(state_gradients) > 1 else state_gradients[0]
        context.save_for_backward(state_gradient, weight_gradient.contiguous(), bias_gradient)
        return total / -len(states)

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        gradients = context.saved_tensors
        scale = gradient / len(gradients[0])
        return *(saved * scale for saved in gradients), None
