"""Starting up, loading and generating."""

import timeit
from collections.abc import Iterator
from functools import partial

import zoo
from benchmarks.measuring import Result, least_seconds, load_seconds, run

LIBRARIES = {"awd-lstm-ms": "torch", "malay2vec": "gensim"}
# A model of each kind, and the libraries that it cannot run without.
COLD_RUNS = {
    "awd-lstm-ms": "torch, sentencepiece",
    "malay2vec": "gensim",
    "toxicity-en": "torch",
    "toxicity-ms-id": "torch",
    "reorder-en": "torch",
    "coref-rules": "torch",
    "coref-en": "torch, tokenizers",
    "encoder-multilingual": "torch, tokenizers",
    "toxicity-en-bert": "torch, tokenizers",
    "toxicity-multilingual": "torch, tokenizers",
}
# These two unpack the language identifier for any text.
HELD = {"toxicity-en-bert": 1.0, "toxicity-multilingual": 1.0}
TEXT = "She said that the school is closed today."


def cold_runs() -> Iterator[Result]:
    for name, libraries in COLD_RUNS.items():
        # Neither process waits for Python's last garbage collection.
        importing = "-c", f"import gc, pydantic.main, typer, {libraries}; gc.freeze()"
        whole, least = least_seconds(("-m", "zoo", "run", name, TEXT, "--device", "cpu"), importing, rounds=3)
        title = f"zoo run {name} takes {whole:.2f} s; the seconds beyond its imports"
        yield Result(title, whole - least, 0.5, held=HELD.get(name))


def measure() -> Iterator[Result]:
    yield Result("zoo list, seconds", min(run("-m", "zoo", "list").seconds for _ in range(5)), 0.5)
    for name, library in LIBRARIES.items():
        yield Result(f"first load of {name} after importing {library}, seconds", load_seconds(name, library), 0.5)
    yield from cold_runs()

    model = zoo.load("awd-lstm-ms", "cpu")

    def seconds(tokens: int) -> float:
        # Each timing is of equal work. The best of short ones would catch quiet moments that a long one cannot.
        work, calls = partial(model.generate, "", tokens, min_tokens=tokens, seed=0), 2000 // tokens
        return min(timeit.repeat(work, number=calls, repeat=3)) / calls

    yield Result("generating 2,000 tokens, time over that of 200", seconds(2000) / seconds(200), 11)
