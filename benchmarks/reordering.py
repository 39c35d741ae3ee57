"""A reorderer's speed and memory on the exam's test sentences: python -m benchmarks.reordering [FOLDER]"""

import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

import torch

import zoo
from benchmarks.measuring import Result, peak_megabytes, show

SENTENCES = 2000


def measure(reference: str = "reorder-en") -> Iterator[Result]:
    from zoo.data.fetch import fetch
    from zoo.families.reorder.data import PLAIN, TEST, prepare
    from zoo.workflows.recipes import read_recipe

    recipe = read_recipe("reorder-en-exam")
    found = prepare(recipe, {"exam": fetch(recipe.data["exam"])})
    held = (found.common & (found.splits == TEST)).nonzero()[0]
    texts = [found.text(index, PLAIN) for index in held[found.hashes[held].argsort()[:SENTENCES]]]
    torch.set_num_threads(1)
    for name, options, limit in (("greedy", {"beam": 1}, 120), ("with the default search", {}, 60)):
        model = zoo.load(reference, "cpu", **options)
        start = time.process_time()
        model.reorder(texts)
        yield Result(f"reordering {name}, sentences a second", len(texts) / (time.process_time() - start), limit, True)

    with tempfile.TemporaryDirectory() as folder:
        longest = " ".join(" ".join(texts).split()[:64])
        (path := Path(folder, "lines.txt")).write_text("\n".join([*texts[:500], *[longest] * 30]), encoding="utf-8")
        peak = peak_megabytes("-m", "zoo", "run", reference, "--input", path, "--device", "cpu")
    yield Result("reordering sentences of up to 64 words, peak MB", peak, 1000)


if __name__ == "__main__":
    sys.exit(show(measure(*sys.argv[1:])))
