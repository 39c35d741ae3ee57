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
            # Matrices of one shape go together, since on a GPU each call costs more than its arithmetic.
            for shape in dict.fromkeys(matrix.shape for matrix in group["params"]):
                matrices = [matrix for matrix in group["params"] if matrix.shape == shape]
                for matrix in matrices:
                    if not self.state[matrix]:
                        self.state[matrix]["average"] = torch.zeros_like(matrix)
                averages = [self.state[matrix]["average"] for matrix in matrices]
                gradients = [matrix.grad for matrix in matrices]
                torch._foreach_lerp_(averages, gradients, 1 - MOMENTUM)
                directions = orthogonalize(torch.stack(gradients).lerp_(torch.stack(averages), MOMENTUM))
                updates = directions.to(matrices[0].dtype).contiguous().unbind()
                torch._foreach_mul_(matrices, 1 - group["lr"] * group["weight_decay"])
                torch._foreach_sub_(matrices, updates, alpha=group["lr"] * UPDATE_SIZE * max(shape) ** 0.5)


def orthogonalize(matrices: Tensor) -> Tensor:
    """For a stack of matrices, those with the same singular vectors, and singular values near 1."""
    if matrices.shape[1] > matrices.shape[2]:
        return orthogonalize(matrices.mT).mT
    first, third, fifth = POLYNOMIAL
    matrices = matrices / matrices.norm(dim=(1, 2), keepdim=True).clamp_min(1e-7)
    if has_fast_bfloat16(matrices.device):
        matrices = matrices.bfloat16()
        for _ in range(ITERATIONS):
            gram = matrices @ matrices.mT
            matrices = torch.baddbmm(
                matrices, torch.baddbmm(gram, gram, gram, beta=third, alpha=fifth), matrices, beta=first
            )
        return matrices
    # float32 is exact enough to iterate on the small Gram matrix, and to multiply the wide one only once.
    gram, factors = matrices @ matrices.mT, []
    for remaining in reversed(range(ITERATIONS)):
        factor = torch.baddbmm(gram, gram, gram, beta=third, alpha=fifth)
        factor.diagonal(dim1=1, dim2=2).add_(first)
        factors.append(factor)
        if remaining:
            gram = factor @ gram @ factor
    return reduce(lambda product, factor: factor @ product, factors) @ matrices
