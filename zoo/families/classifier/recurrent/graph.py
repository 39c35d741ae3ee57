"""The recurrent classifier's networks, one for each fold, as an ONNX graph."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from zoo.families.classifier.recurrent.layers import Capsules
from zoo.families.classifier.recurrent.network import Recurrent
from zoo.nn.onnx_graph import Graph


def build_graph(networks: Sequence[Recurrent]) -> Graph:
    graph, tables = Graph(), dict[int, str]()
    ids, lengths = graph.input("ids", "int64", ["batch", "time"]), graph.input("lengths", "int64", ["batch"])
    features, real = graph.input("features", "float32", ["batch", 2]), graph.real(ids, lengths)
    for fold, network in enumerate(networks):
        # Folds share a frozen embedding, which is most of their size.
        if (place := network.embedding.data_ptr()) not in tables:
            tables[place] = graph.add("Gather", network.embedding, graph.swapped(ids, 2))
        parts = _pooled(graph, network, tables[place], lengths, real)
        if network.shape.features:
            parts.append(graph.add("Div", graph.add("Sub", features, network.feature_mean), network.feature_deviation))
        logits = graph.through(graph.add("Concat", *parts, axis=1), *network.head, network.output)
        graph.output(f"logits_{fold}", logits, ["batch", network.output.out_features])
    return graph


def _pooled(graph: Graph, network: Any, states: str, lengths: str, real: str) -> list[str]:
    parts = []
    for index, layer in enumerate(network.layers):
        directions = [list(each.parameters()) for each in (layer.onward, layer.backward)]
        (states,) = graph.recurrent(layer.onward.mode, states, directions, lengths)
        if network.attentions:
            scores = graph.add("Tanh", graph.through(states, network.attentions[index].score))
            weights = graph.add("Softmax", graph.add("Where", real, scores, -np.inf), axis=0)
            parts.append(graph.pooled("sum", graph.add("Mul", weights, states), real))
    parts += [graph.pooled(name, states, real) for name in network.shape.pooling]
    return parts + ([_capsules(graph, network.capsules, states, real)] if network.capsules else [])


def _capsules(graph: Graph, layer: Capsules, states: str, real: str) -> str:
    add = graph.add
    # [time, batch, capsule, width]
    votes = add("Reshape", add("Where", real, graph.through(states, layer.votes), 0.0), [0, 0, layer.count, -1])
    agreement = add("ReduceSum", add("Mul", votes, 0.0), [3])
    for _ in range(layer.rounds):
        total = add("ReduceSum", add("Mul", add("Softmax", agreement, axis=2), votes), [0], keepdims=0)
        size = add("ReduceSumSquare", total, [2])
        capsules = add("Div", add("Mul", total, add("Sqrt", add("Add", size, 1e-7))), add("Add", size, 1.0))
        agreement = add("Add", agreement, add("ReduceSum", add("Mul", votes, capsules), [3]))
    return graph.through(add("Flatten", capsules), layer.reduce)
