"""Storing a graph's weights as int8, with a scale for each output unit (per-channel, weight-only quantisation).

The graph still computes in float32. Quantised activations would take their scale from the batch, and a text's answer
would then depend on the others.
"""

from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from zoo.artifacts.weights import quantize
from zoo.errors import import_extra

# Smaller matrices would add rounding error and save nothing.
MIN_WEIGHTS = 1024
# Relative. A matrix that was int8 already comes back within float32's own rounding.
EXACT = 1e-6


class Quantizer:
    """Reads the float32 graph at `path`, and can then write int8 ones over it."""

    def __init__(self, path: Path) -> None:
        self._onnx, self._path = import_extra("onnx", "onnx"), path
        self._float32 = self._onnx.load(path)

    def write(self, only_embeddings: bool) -> bool:
        """Returns whether every weight kept its value."""
        model = self._onnx.ModelProto()
        model.CopyFrom(self._float32)
        graph, readers, is_exact = model.graph, defaultdict(list), True
        for node in _nodes(graph):
            for name in node.input:
                readers[name].append(node)
        for tensor in list(graph.initializer):
            name, weights = tensor.name, self._onnx.numpy_helper.to_array(tensor)
            if weights.dtype != np.float32 or weights.ndim < 2 or weights.size < MIN_WEIGHTS:
                continue
            axes = {_input_axis(node, name) for node in readers[name]}
            is_read_by_row = list(map(_is_lookup, readers[name]))
            if axes not in ({0}, {-1}) or (only_embeddings and not any(is_read_by_row)):
                continue
            integers, scale = quantize(weights, 0 if axes == {0} else -1)
            is_exact = is_exact and np.allclose(integers * scale, weights, rtol=EXACT, atol=0)
            tensor.CopyFrom(self._onnx.numpy_helper.from_array(integers, f"{name}.int8"))
            graph.initializer.append(self._onnx.numpy_helper.from_array(scale, f"{name}.scale"))
            if all(is_read_by_row):
                self._scale_after_lookup(graph, name)
            else:
                # onnxruntime folds these into a constant as it loads, which it does not do for DequantizeLinear.
                _insert(graph, 0, self._scaled(f"{name}.int8", f"{name}.scale", name))
        self._save(model)
        return is_exact

    def _scale_after_lookup(self, graph: Any, table: str) -> None:
        """An embedding then stays int8 in memory too."""
        for place, node in reversed(list(enumerate(graph.node))):
            for inner in _subgraphs(node):
                self._scale_after_lookup(inner, table)
            if table in node.input:
                ids, rows = node.input[1], node.output[0]
                lookups = [
                    self._onnx.helper.make_node("Gather", [f"{table}.{part}", ids], [f"{rows}.{part}"])
                    for part in ("int8", "scale")
                ]
                del graph.node[place]
                _insert(graph, place, [*lookups, *self._scaled(f"{rows}.int8", f"{rows}.scale", rows)])

    def _scaled(self, integers: str, scale: str, output: str) -> list[Any]:
        make_node = self._onnx.helper.make_node
        cast = make_node("Cast", [integers], [f"{output}.unscaled"], to=self._onnx.TensorProto.FLOAT)
        return [cast, make_node("Mul", [f"{output}.unscaled", scale], [output])]

    def _save(self, model: Any) -> None:
        # A graph of over 2 GB has its weights in a second file, to which onnx would append.
        second = self._path.with_name(f"{self._path.name}.data")
        is_large = second.exists()
        second.unlink(missing_ok=True)
        self._onnx.save(model, self._path, save_as_external_data=is_large, location=second.name)


def _input_axis(node: Any, name: str) -> int | None:
    """The axis of the weights along which one scale holds. None if `node` does not use them as a layer's matrix."""
    place = list(node.input).index(name)
    if node.op_type == "Gemm" and place == 1:
        return -1 if _attribute(node, "transB") else 0
    if node.op_type == "MatMul" and place == 1:
        return 0
    is_recurrent = node.op_type in ("LSTM", "GRU") and place in (1, 2)
    return -1 if is_recurrent or _is_lookup(node) or node.op_type == "Transpose" else None


def _is_lookup(node: Any) -> bool:
    return bool(node.op_type == "Gather" and not _attribute(node, "axis"))


def _attribute(node: Any, name: str) -> int:
    return next((each.i for each in node.attribute if each.name == name), 0)


def _subgraphs(node: Any) -> list[Any]:
    return [each.g for each in node.attribute if each.HasField("g")]


def _nodes(graph: Any) -> Iterator[Any]:
    for node in graph.node:
        yield node
        for inner in _subgraphs(node):
            yield from _nodes(inner)


def _insert(graph: Any, place: int, nodes: list[Any]) -> None:
    for node in reversed(nodes):
        graph.node.insert(place, node)
