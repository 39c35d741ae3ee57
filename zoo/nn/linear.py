"""Linear layers for prediction on a CPU, through oneDNN.

torch multiplies float32 matrices with MKL, which leaves AVX-512 unused on AMD's processors. oneDNN uses it on all.
"""

from functools import cache

import torch
from torch import Tensor, nn

from zoo.nn.devices import has_fast_bfloat16
from zoo.nn.products import kept_projection, onednn_linear


@cache
def _uses_onednn(precision: torch.dtype) -> bool:
    """Without AVX-512 it gains little on large matrices, and loses on small ones."""
    if torch.backends.cpu.get_cpu_capability() != "AVX512" or not hasattr(torch.ops.mkldnn, "_linear_pointwise"):
        return False
    return precision == torch.float32 or (precision == torch.bfloat16 and has_fast_bfloat16(torch.device("cpu")))


def kernel_rows(rows: int) -> int:
    """The row count to pad to. oneDNN keeps half a megabyte of code for every shape, so it gets eight in an octave."""
    step = max(4, 1 << max(0, rows.bit_length() - 4))
    return rows if rows < step else -(-rows // step) * step


def _padded_linear(inputs: Tensor, weight: Tensor, bias: Tensor | None, gelu: bool) -> Tensor:
    matrix = inputs.reshape(-1, inputs.shape[-1])
    rows = matrix.shape[0]
    if extra := kernel_rows(rows) - rows:
        matrix = torch.cat([matrix, matrix.new_zeros(extra, matrix.shape[1])])
    return onednn_linear(matrix, weight, bias, gelu)[:rows].view(*inputs.shape[:-1], -1)


def linear(
    inputs: Tensor, weight: Tensor, bias: Tensor | None = None, gelu: bool = False, pack: bool = False
) -> Tensor:
    """`nn.functional.linear`, and then `gelu` if it is asked for. Training and exporting get just those.

    `pack` keeps a packed copy of `weight`, which is much quicker for a few rows.
    """
    if (
        not (torch.is_grad_enabled() or torch.is_autocast_enabled("cpu") or torch.compiler.is_compiling())
        and inputs.is_cpu
        and inputs.dtype == weight.dtype
        and inputs.numel()
        and _uses_onednn(inputs.dtype)
    ):
        return _padded_linear(inputs, kept_projection(weight).weight if pack else weight, bias, gelu)
    outputs = nn.functional.linear(inputs, weight, bias)
    return nn.functional.gelu(outputs) if gelu else outputs


class FastLinear(nn.Linear):
    def forward(self, inputs: Tensor) -> Tensor:
        return linear(inputs, self.weight, self.bias)


def use_fast_linear(network: nn.Module) -> None:
    """Make every `nn.Linear` in `network` a `FastLinear`. Its weights and their names stay as they are."""
    for module in network.modules():
        if type(module) is nn.Linear:
            module.__class__ = FastLinear
