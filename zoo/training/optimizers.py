"""Optimisers and learning-rate schedules.

The optimisers are AdamW (Loshchilov and Hutter 2019), SGD, non-monotonically triggered averaged SGD (NT-ASGD; Merity,
Keskar and Socher 2017) and Muon (Jordan et al. 2024). A schedule is a pure function of the step: a warm-up with linear
or cosine decay, cyclical rates (Smith 2017), or the one-cycle policy with its momentum (Smith 2018).
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import reduce
from typing import Any

import torch
from torch import Tensor, nn

from zoo.nn.devices import has_fast_bfloat16
from zoo.training.config import Cycles, TrainingSettings

MUON_MOMENTUM = 0.95
# An odd polynomial that, applied this many times, takes any singular value that is not tiny to about 1.
NEWTON_SCHULZ, ITERATIONS = (3.4445, -4.7750, 2.0315), 5
# The size of a typical AdamW update, so that both optimisers take rates of the same order.
UPDATE_SIZE = 0.2


@dataclass(frozen=True)
class ParameterGroup:
    """Parameters that learn at `rate` times the scheduled rate. `matrices` are hidden weights, which suit Muon."""

    parameters: Sequence[nn.Parameter]
    rate: float = 1.0
    matrices: bool = False


def cycle(settings: TrainingSettings, step: int, total: int) -> float:
    """Height in the cycle, from 0 up to 1 and back, when `step` steps are done."""
    if settings.schedule == "cyclic":
        cycles = settings.cycles or Cycles()
        return (1 - abs(step / cycles.half % 2 - 1)) * cycles.decay**step
    progress = step / total
    if progress < settings.warmup:
        return progress / settings.warmup
    peak_end = settings.warmup + settings.hold
    if settings.schedule == "constant" or progress <= peak_end:
        return 1.0
    fallen = (progress - peak_end) / (1 - peak_end)
    return 1 - fallen if settings.schedule == "linear" else (1 + math.cos(math.pi * fallen)) / 2


class Optimizer:
    """The recipe's optimiser. With "muon", hidden matrices go to Muon and all else to AdamW."""

    def __init__(self, groups: Sequence[ParameterGroup], settings: TrainingSettings) -> None:
        self._settings = settings
        self._parameters = [parameter for group in groups for parameter in group.parameters]
        for_muon = [group for group in groups if group.matrices and settings.optimizer == "muon"]
        plain = [
            {"params": group.parameters, "peak": group.rate * settings.learning_rate}
            for group in groups
            if not (group.matrices and for_muon)
        ]
        common: dict[str, Any] = {"weight_decay": settings.weight_decay}
        self._parts: list[torch.optim.Optimizer]
        if settings.optimizer in ("sgd", "nt-asgd"):
            self._parts = [torch.optim.SGD(plain, momentum=settings.momentum, fused=True, **common)]
        else:
            self._parts = [torch.optim.AdamW(plain, betas=(settings.momentum, 0.99), fused=True, **common)]
        if for_muon:
            matrices = [
                {"params": group.parameters, "peak": group.rate * settings.muon_learning_rate} for group in for_muon
            ]
            self._parts.append(Muon(matrices, **common))
        self._average: list[Tensor] = []
        self._averaged_steps = 0

    def schedule(self, step: int, total: int) -> float:
        """Set the momentum for this point of the run, and return the fraction of the peak rate to use."""
        settings = self._settings
        height = cycle(settings, step, total)
        if settings.peak_momentum is not None:
            momentum = settings.momentum + height * (settings.peak_momentum - settings.momentum)
            for group in self._parts[0].param_groups:
                group.update({"betas": (momentum, group["betas"][1])} if "betas" in group else {"momentum": momentum})
        return settings.rate_floor + height * (1 - settings.rate_floor)

    @torch.no_grad()
    def step(self, rate_fraction: float) -> None:
        """Clip, update and clear the gradients."""
        nn.utils.clip_grad_norm_(self._parameters, self._settings.clip)
        for part in self._parts:
            for group in part.param_groups:
                group["lr"] = group["peak"] * rate_fraction
            part.step()
            part.zero_grad()
        if self._average:
            self._averaged_steps += 1
            for average, parameter in zip(self._average, self._parameters, strict=True):
                average.lerp_(parameter, 1 / self._averaged_steps)

    def observe(self, losses: Sequence[float]) -> None:
        """NT-ASGD's trigger: start averaging once validation is worse than it was over `patience` checks ago."""
        earlier = losses[: -self._settings.patience - 1]
        if self._settings.optimizer == "nt-asgd" and not self._average and earlier and losses[-1] > min(earlier):
            self._average = [parameter.detach().clone() for parameter in self._parameters]

    @torch.no_grad()
    def swap_average(self) -> None:
        """Exchange the weights with their running average, if one is kept."""
        for average, parameter in zip(self._average, self._parameters, strict=False):
            current = parameter.clone()
            parameter.copy_(average)
            average.copy_(current)

    def state_dict(self) -> dict[str, Any]:
        parts = [part.state_dict() for part in self._parts]
        return {"parts": parts, "average": self._average, "averaged_steps": self._averaged_steps}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        for part, saved in zip(self._parts, state["parts"], strict=True):
            part.load_state_dict(saved)
        self._average = [average.to(self._parameters[0].device) for average in state["average"]]
        self._averaged_steps = state["averaged_steps"]


class Muon(torch.optim.Optimizer):
    """Nesterov momentum, with each matrix's update orthogonalised. It trains only hidden weight matrices."""

    def __init__(self, groups: list[dict[str, Any]], weight_decay: float) -> None:
        super().__init__(groups, {"lr": 0.0, "weight_decay": weight_decay})

    @torch.no_grad()
    def step(self) -> None:  # type: ignore[override]
        for group in self.param_groups:
            matrices, rate = group["params"], group["lr"]
            for matrix in matrices:
                if not self.state[matrix]:
                    self.state[matrix]["average"] = torch.zeros_like(matrix)
            averages = [self.state[matrix]["average"] for matrix in matrices]
            gradients = [matrix.grad for matrix in matrices]
            torch._foreach_lerp_(averages, gradients, 1 - MUON_MOMENTUM)
            ahead = torch._foreach_lerp(gradients, averages, MUON_MOMENTUM)
            torch._foreach_mul_(matrices, 1 - rate * group["weight_decay"])
            # Matrices of one shape go together, since on a GPU each call costs more than its arithmetic.
            for shape in dict.fromkeys(matrix.shape for matrix in matrices):
                alike = [index for index, matrix in enumerate(matrices) if matrix.shape == shape]
                directions = orthogonalize(torch.stack([ahead[index] for index in alike]))
                updates = directions.to(ahead[0].dtype, memory_format=torch.contiguous_format).contiguous().unbind()
                size = rate * UPDATE_SIZE * max(shape) ** 0.5
                torch._foreach_sub_([matrices[index] for index in alike], updates, alpha=size)


def orthogonalize(matrices: Tensor) -> Tensor:
    """Newton-Schulz iteration: for a stack of matrices, those with the same singular vectors and singular values near
    1.
    """
    if matrices.shape[1] > matrices.shape[2]:
        return orthogonalize(matrices.mT).mT
    first, third, fifth = NEWTON_SCHULZ
    matrices = matrices / matrices.norm(dim=(1, 2), keepdim=True).clamp_min(1e-7)
    if has_fast_bfloat16(matrices.device):
        matrices = matrices.bfloat16()
        for _ in range(ITERATIONS):
            gram = matrices.bmm(matrices.mT)
            matrices = torch.baddbmm(
                matrices, torch.baddbmm(gram, gram, gram, beta=third, alpha=fifth), matrices, beta=first
            )
        return matrices
    # float32 is exact enough to iterate on the small Gram matrix, and to multiply the wide one only once.
    gram, factors = matrices.bmm(matrices.mT), []
    for remaining in reversed(range(ITERATIONS)):
        factor = torch.baddbmm(gram, gram, gram, beta=third, alpha=fifth)
        factor.diagonal(dim1=1, dim2=2).add_(first)
        factors.append(factor)
        if remaining:
            gram = factor.bmm(gram).bmm(factor)
    return reduce(lambda product, factor: factor.bmm(product), factors).bmm(matrices)
