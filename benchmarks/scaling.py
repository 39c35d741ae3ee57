"""Every model at ten times its usual input: the time, and the memory while a file streams through."""

import random
import tempfile
import timeit
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import zoo
from benchmarks.coreference import prose
from benchmarks.measuring import Result, peak_megabytes

# The usual number of sentences is about a quarter of a second's work, and less for the large encoders.
SENTENCES = {"language-model": 200, "word-vectors": 3000, "classifier": 2000, "reorder": 100, "coreference": 30}
LARGE, LARGE_SENTENCES = 10**8, 20
# A model of each task that `zoo run` gets through many rows with, its options, and the smaller number of rows.
STREAMED = {
    "awd-lstm-ms": (("--max-tokens", 1), 1100),
    "malay2vec": ((), 1100),
    "toxicity-en": ((), 20_000),
    # Its memory settles with the second chunk of texts, once the allocator reuses the first one's KV caches.
    "reorder-en": ((), 2200),
    "coref-rules": ((), 1100),
}


def main_job(info: zoo.ModelInfo) -> Callable[[list[str]], object]:
    model = zoo.load(info.name, "cpu")
    if info.task == "word-vectors":
        return partial(zoo.sentence_vectors, model)
    names = {"language-model": "log_prob", "classifier": "predict", "reorder": "reorder", "coreference": "resolve"}
    return getattr(model, (names | {"encoder": "embed"})[info.task])


def measure() -> Iterator[Result]:
    words = prose(100_000).split()
    starts = random.Random(0).choices(range(len(words) - 12), k=200_000)
    texts = [" ".join(words[start : start + 12]) for start in starts]
    for info in zoo.list_models():
        job, count = main_job(info), LARGE_SENTENCES if info.parameters > LARGE else SENTENCES[info.task]
        # Both timings are of the same texts, so that neither gets easier ones, or catches a quieter moment.
        parts = [texts[start : start + count] for start in range(0, 10 * count, count)]
        job(parts[0])
        usual = sum(timeit.timeit(partial(job, part), number=1) for part in parts) / len(parts)
        tenfold = timeit.timeit(partial(job, texts[: 10 * count]), number=1)
        yield Result(f"{info.name}, the time for {10 * count:,} texts over that for {count:,}", tenfold / usual, 11)
    with tempfile.TemporaryDirectory() as folder:
        rows, out = Path(folder, "rows.tsv"), Path(folder, "out.jsonl")
        for name, (options, count) in STREAMED.items():
            peaks = []
            for size in (count, 10 * count):
                short = (" ".join(text.replace('"', "").split()[:5]) for text in texts[:size])
                rows.write_text("\n".join(["text", *short]), encoding="utf-8")
                arguments = "--input", rows, "--output", out, "--overwrite", "--device", "cpu", *options
                peaks.append(peak_megabytes("-m", "zoo", "run", name, *arguments))
            yield Result(f"{name}, memory for {10 * count:,} rows over that for {count:,}", peaks[1] / peaks[0], 1.2)
