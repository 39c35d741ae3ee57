"""From several heads' logits on validation rows to one calibrated head and its thresholds."""

from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor, nn

from zoo.families.classifier.heads.task import losses
from zoo.families.classifier.thresholds import THRESHOLDS, best_threshold, f1_by_threshold

# A few dozen rows say little, so each fitted number is pulled towards changing nothing.
PULL = 1.0
# With fewer rows of a label, its counted F1 jumps too much to maximise, and the expected one is used.
ROWS_TO_COUNT = 50


def head_weights(
    logits: np.ndarray, targets: np.ndarray, sources: np.ndarray, says: np.ndarray, multi_label: bool
) -> np.ndarray:
    """The mix of `logits` [rows, heads, outputs] that ranks every source's rows best.

    Each source has its own scale and bias while fitting, since each draws its line somewhere else.
    """
    given, wanted, owners = torch.from_numpy(logits), torch.from_numpy(targets), torch.from_numpy(sources)
    shapes = [logits.shape[1:2], (sources.max() + 1, 1), (sources.max() + 1, logits.shape[2])]

    def loss(mix: Tensor, scale: Tensor, bias: Tensor) -> Tensor:
        blended = (given * mix.softmax(dim=0)[:, None]).sum(dim=1) * scale.exp()[owners] + bias[owners]
        return losses(blended, wanted, multi_label) @ torch.from_numpy(says / says.mean())

    return _minimize(loss, shapes)[0].softmax(dim=0).numpy()


def scale_and_bias(logits: np.ndarray, targets: np.ndarray, multi_label: bool) -> tuple[float, np.ndarray]:
    """Platt scaling of `logits` [rows, outputs]."""
    given, wanted = torch.from_numpy(logits), torch.from_numpy(targets)
    scale, bias = _minimize(
        lambda scale, bias: losses(given * scale.exp() + bias, wanted, multi_label).sum(), [(), logits.shape[1:]]
    )
    return float(scale.exp()), bias.numpy()


def thresholds(chances: np.ndarray, truth: np.ndarray, multi_label: bool) -> list[float]:
    """For each label, the threshold with the best F1. Of two exclusive labels, the second decides."""
    if not multi_label and truth.shape[1] > 2:
        return []
    best = [
        best_threshold(f1_by_threshold(chance >= THRESHOLDS[:, None], true if true.sum() >= ROWS_TO_COUNT else chance))
        for chance, true in zip(chances.T, truth.T, strict=True)
    ]
    return best if multi_label else [round(1 - best[1], 3), best[1]]


def folded(output: nn.Linear, weights: np.ndarray, bias: np.ndarray) -> nn.Linear:
    """One head that gives the heads' logits times `weights`, plus `bias`."""
    mix = output.weight.new_tensor(weights)
    single = nn.Linear(output.in_features, len(bias), device=mix.device)
    with torch.no_grad():
        single.weight.copy_(torch.tensordot(mix, output.weight.view(len(mix), len(bias), -1), 1))
        single.bias.copy_(mix @ output.bias.view(len(mix), -1) + mix.new_tensor(bias))
    return single


def _minimize(loss: Callable[..., Tensor], shapes: list[tuple[int, ...]]) -> list[Tensor]:
    values = [torch.zeros(shape, dtype=torch.float64, requires_grad=True) for shape in shapes]
    optimizer = torch.optim.LBFGS(values, max_iter=200, line_search_fn="strong_wolfe")

    def step() -> Tensor:
        optimizer.zero_grad()
        total = loss(*values) + PULL * sum(value.square().sum() for value in values) / 2
        total.backward()
        return total

    optimizer.step(step)
    return [value.detach() for value in values]
