"""Starting up, loading and generating."""

import timeit
from collections.abc import Iterator

import zoo
from benchmarks.measuring import Result, load_seconds, run

LIBRARIES = {"awd-lstm-ms": "torch", "malay2vec": "gensim"}


def measure() -> Iterator[Result]:
    yield Result("zoo list, seconds", min(run("-m", "zoo", "list").seconds for _ in range(5)), 0.5)
    for name, library in LIBRARIES.items():
        yield Result(f"first load of {name} after importing {library}, seconds", load_seconds(name, library), 0.5)

    model = zoo.load("awd-lstm-ms", "cpu")

    def seconds(tokens: int) -> float:
        return min(timeit.repeat(lambda: model.generate("", tokens, min_tokens=tokens, seed=0), number=1, repeat=3))

    yield Result("generating 2,000 tokens, time over that of 200", seconds(2000) / seconds(200), 11)
