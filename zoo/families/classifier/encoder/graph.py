"""A classifier on a Hub transformer as an ONNX graph, by torch's exporter."""

import logging
import warnings
from typing import Any

import torch
from torch import Tensor, nn

from zoo.errors import import_extra
from zoo.nn.onnx_graph import OPSET


class _Padded(nn.Module):
    def __init__(self, network: Any) -> None:
        super().__init__()
        self.network = network

    def forward(self, ids: Tensor, lengths: Tensor) -> Tensor:
        logits: Tensor = self.network.padded_logits(ids, lengths)
        return logits


def build_graph(network: Any) -> Any:
    import_extra("onnxscript", "onnx")
    example, axes = (torch.full((2, 5), 7), torch.tensor([5, 3])), ({0: "batch", 1: "time"}, {0: "batch"})
    # The exporter tells of its own deprecations and of every optional package that it does without.
    logger = logging.getLogger("torch.onnx")
    level = logger.level
    logger.setLevel(logging.ERROR)
    try:
        with warnings.catch_warnings(action="ignore"), torch.no_grad():
            return torch.onnx.export(
                _Padded(network).eval(),
                example,
                input_names=["ids", "lengths"],
                output_names=["logits_0"],
                opset_version=OPSET,
                dynamic_shapes=axes,
                verbose=False,
            )
    finally:
        logger.setLevel(level)
