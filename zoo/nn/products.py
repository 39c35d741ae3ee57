"""Matrix products without gradients, by oneDNN where torch has it.

In float32, torch multiplies with MKL, which on AMD's processors has half of oneDNN's speed. oneDNN can also lay a
matrix out once (weight packing), which is most of the work when it multiplies only a few rows.
"""

from collections.abc import Iterable

import torch
from torch import Tensor, nn
from torch.utils.weak import WeakIdKeyDictionary

from zoo.nn.devices import has_fast_bfloat16

# oneDNN compiles and keeps a kernel for each shape, so rows are padded to one of these counts. A single row would get
# a kernel that adds in another order than the others do.
ROW_COUNTS = (2, 4, 8, 12, 16, 24, 32, 48, 64, 96, 128, 192, 256, 384, 512)
# The layout is chosen for this many rows, and serves any number.
TYPICAL_ROWS = 32
# A smaller matrix is multiplied sooner than oneDNN is called.
MIN_WEIGHTS = 2**15

_HAS_ONEDNN = torch.backends.mkldnn.is_available() and torch.backends.cpu.get_cpu_capability() in ("AVX2", "AVX512")
_KEPT = WeakIdKeyDictionary()


def suits_onednn(weight: Tensor) -> bool:
    if not (_HAS_ONEDNN and weight.is_cpu and weight.numel() >= MIN_WEIGHTS):
        return False
    return weight.dtype == torch.float32 or (weight.dtype == torch.bfloat16 and has_fast_bfloat16(weight.device))


def onednn_linear(inputs: Tensor, weight: Tensor, bias: Tensor | None, gelu: bool = False) -> Tensor:
    # It would misread a strided bias.
    bias = None if bias is None else bias.contiguous()
    activation, approximation = ("gelu", "none") if gelu else ("none", "")
    outputs: Tensor = torch.ops.mkldnn._linear_pointwise.default(inputs, weight, bias, activation, [], approximation)
    return outputs


def summed_outer_products(left: Tensor, right: Tensor) -> Tensor:
    """`left.T @ right`, as a weight's gradient is. It may be a transposed view. `right` should be the narrower."""
    # In bfloat16, torch itself calls oneDNN.
    if left.dtype == torch.float32 and suits_onednn(left):
        return onednn_linear(right.T.contiguous(), left.T, None).T
    return torch.mm(left.T, right)


class Projection:
    """A matrix [outputs, inputs] that is applied many times."""

    def __init__(self, weight: Tensor) -> None:
        self._is_packed = suits_onednn(weight)
        if self._is_packed:
            weight = torch.ops.mkldnn._reorder_linear_weight(weight, TYPICAL_ROWS)
        self.weight = weight

    def __call__(self, inputs: Tensor, bias: Tensor | None = None) -> Tensor:
        """`inputs @ weight.T + bias`, for `inputs` [rows, inputs]."""
        rows = inputs.shape[0]
        if not self._is_packed:
            return nn.functional.linear(inputs, self.weight, bias)
        if rows in ROW_COUNTS:
            return onednn_linear(inputs, self.weight, bias)
        if rows > ROW_COUNTS[-1]:
            return torch.cat([self(block, bias) for block in inputs.split(ROW_COUNTS[-1])])
        return self(torch.constant_pad_nd(inputs, (0, 0, 0, self.rows_for(rows) - rows)), bias)[:rows]

    def rows_for(self, rows: int) -> int:
        """The number of rows that is multiplied when `rows` are given."""
        return next((count for count in ROW_COUNTS if count >= rows), rows) if self._is_packed else rows


def kept_projection(weight: Tensor) -> Projection:
    """The projection by a module's weight, made again if that has changed. It is no part of the module's pickle."""
    version = weight.data_ptr(), 0 if weight.is_inference() else weight._version
    kept: tuple[object, Projection] | None = _KEPT.get(weight)
    if kept is None or kept[0] != version:
        kept = _KEPT[weight] = version, Projection(weight.detach())
    return kept[1]


def forget_projections(weights: Iterable[Tensor]) -> None:
    """Call this before and after training, since a fused optimiser changes a weight without changing its version."""
    for weight in weights:
        _KEPT.pop(weight, None)
