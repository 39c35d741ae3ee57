"""A language model's network as an ONNX graph."""

from zoo.nn.next_token import Network
from zoo.nn.onnx_graph import Graph, Shape


def build_graph(network: Network) -> Graph:
    graph, encoder = Graph(), network.encoder
    embedding = graph.constant(encoder.embedding)
    states = graph.add("Gather", embedding, graph.swapped(graph.input("ids", "int64", ["batch", "time"]), 2))
    carried: dict[str, tuple[str, Shape]] = {}
    for index, (layer, width) in enumerate(zip(encoder.layers, encoder.widths, strict=True)):
        names, shape = (f"hidden_{index}", f"cell_{index}"), (1, "batch", width)
        before = [graph.input(name, "float32", shape) for name in names]
        states, *after = graph.recurrent("LSTM", states, [list(layer.parameters())], before=before)
        carried |= {f"next_{name}": (value, shape) for name, value in zip(names, after, strict=True)}
    states, (tokens, width) = graph.swapped(states, 3), encoder.embedding.shape
    logits = graph.add("Add", graph.add("MatMul", states, graph.swapped(embedding, 2)), network.output_bias)
    graph.output("logits", logits, ["batch", "time", tokens])
    graph.output("states", states, ["batch", "time", width])
    for name, described in carried.items():
        graph.output(name, *described)
    return graph
