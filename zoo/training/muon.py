"""Muon (Jordan et al. 2024): momentum, orthogonalised, for hidden weight matrices.

torch's own always computes in bfloat16, which doubles the time of a training step on a CPU that only emulates it.
"""

from functools import reduce
from typing import Any

import torch
from torch import Tensor

from zoo.nn.devices import has_fast_bfloat16

MOMENTUM = 0.95
# An odd polynomial that, applied this many times, takes any singular value that is not tiny to about 1.
POLYNOMIAL, ITERATIONS = (3.4445, -4.7750, 2.0315), 5
# The size of a typical AdamW update, so that both optimisers take rates of the same order.
UPDATE_SIZE = 0.2


class Muon(torch.optim.Optimizer):
    def __init__(self, groups: list[dict[str, Any]], weight_decay: float) -> None:
        super().__init__(groups, {"lr": 0.0, "weight_decay": weight_decay})

    @torch.no_grad()
    def step(self) -> None:  # type: ignore[override]
        for group in self.param_groups:
            for matrix in group["params"]:
                state = self.state[matrix]
                if not state:
                    state["average"] = torch.zeros_like(matrix)
                direction = matrix.grad.lerp(state["average"].lerp_(matrix.grad, 1 - MOMENTUM), MOMENTUM)
                matrix.mul_(1 - group["lr"] * group["weight_decay"])
                matrix.sub_(orthogonalize(direction), alpha=group["lr"] * UPDATE_SIZE * max(matrix.shape) ** 0.5)


def orthogonalize(matrix: Tensor) -> Tensor:
    """A matrix with the same singular vectors, and singular values near 1."""
    if matrix.shape[0] > matrix.shape[1]:
        return orthogonalize(matrix.T).T
    first, third, fifth = POLYNOMIAL
    matrix = matrix / matrix.norm().clamp_min(1e-7)
    if has_fast_bfloat16(matrix.device):
        matrix = matrix.bfloat16()
        for _ in range(ITERATIONS):
            gram = matrix @ matrix.T
            matrix = torch.addmm(matrix, torch.addmm(gram, gram, gram, beta=third, alpha=fifth), matrix, beta=first)
        return matrix
    # float32 is exact enough to iterate on the small Gram matrix, and to multiply the wide one only once.
    gram, factors = matrix @ matrix.T, []
    for remaining in reversed(range(ITERATIONS)):
        factor = torch.addmm(gram, gram, gram, beta=third, alpha=fifth)
        factor.diagonal().add_(first)
        factors.append(factor)
        if remaining:
            gram = factor @ gram @ factor
    return reduce(lambda product, factor: factor @ product, factors) @ matrix
