"""A language model's speed at completing, listing next words and scoring one long text, on one thread.

`python -m benchmarks.language_models` instead measures ranking in every bundled language, on a sample of NTREX.
"""

import statistics
import tempfile
import time
import timeit
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import torch

import zoo
from benchmarks.measuring import Result
from zoo.data.documents import read_documents
from zoo.data.fetch import fetch
from zoo.families.language_model.evaluate_typing import measure_ranking, spread
from zoo.workflows.recipes import read_recipe

PROMPTS, RANKED_SENTENCES, LONG_TEXT = 60, 150, 20_000
LONG_TEXT_LIMITS = {LONG_TEXT: 2.5, 140_000: 2}


def ntrex(name: str) -> list[str]:
    source = read_recipe(name).evaluations["ntrex"].data
    assert source is not None
    return [text for document in read_documents(fetch(source)) for text in document]


def seconds(work: Callable[[], object], repeat: int = 2) -> float:
    return min(timeit.repeat(work, timer=time.process_time, number=1, repeat=repeat))


def measure() -> Iterator[Result]:
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    model, sentences = zoo.load("awd-lstm-ms", "cpu"), ntrex("awd-lstm-ms")
    text = " ".join(sentences)[:LONG_TEXT]
    with tempfile.TemporaryDirectory() as folder:
        zoo.export("awd-lstm-ms", "onnx", Path(folder, "export"))
        for runtime, each in (("torch", model), ("ONNX", zoo.load_onnx(Path(folder, "export")))):
            # The prompts are long, and stop anywhere in a word.
            ends = range(LONG_TEXT // 2, LONG_TEXT, LONG_TEXT // 2 // PROMPTS)
            times = [1000 * seconds(partial(each.complete, text[:end])) for end in ends]
            yield Result(f"completing a word in {runtime}, median CPU ms", statistics.median(times), 30)
    few, many = (seconds(partial(model.next_words, "Kerajaan akan", count)) for count in (30, 300))
    yield Result("next_words, the time for 300 words over that for 30", many / few, 11)
    for length, limit in LONG_TEXT_LIMITS.items():
        text = " ".join(sentences)[:length]
        alone, together = (seconds(partial(model.log_prob, given), 1) for given in (text, text.split(". ")))
        title = f"log_prob of {length:,} characters, {length / alone:,.0f} a second, its time over its sentences'"
        yield Result(title, alone / together, limit)
    torch.set_num_threads(threads)


if __name__ == "__main__":
    for info in zoo.list_models("language-model"):
        metrics = measure_ranking(zoo.load(info.name), spread(ntrex(info.name), RANKED_SENTENCES), quick=False)
        print(info.name, *(f"{name} {metric.value:.2f}" for name, metric in metrics.items()), flush=True)
