"""ULMFiT's network as an ONNX graph."""

from zoo.families.classifier.ulmfit.network import Network
from zoo.nn.onnx_graph import Graph


def build_graph(network: Network, labels: int) -> Graph:
    graph = Graph()
    ids, lengths = graph.input("ids", "int64", ["batch", "time"]), graph.input("lengths", "int64", ["batch"])
    states, real = graph.add("Gather", network.encoder.embedding, graph.swapped(ids, 2)), graph.real(ids, lengths)
    for layer in network.encoder.layers:
        (states,) = graph.recurrent("LSTM", states, [list(layer.parameters())])
    is_last = graph.add("Xor", real, graph.real(ids, graph.add("Sub", lengths, 1)))
    parts = graph.pooled("sum", states, is_last), graph.pooled("max", states, real), graph.pooled("mean", states, real)
    graph.output("logits", graph.through(graph.add("Concat", *parts, axis=1), *network.head), ["batch", labels])
    return graph
