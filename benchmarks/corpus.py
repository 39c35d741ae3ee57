"""Preparing a corpus: cleaning, de-duplicating, splitting, learning a tokenizer and tokenising."""

import itertools
import json
import tempfile
from collections.abc import Iterator
from pathlib import Path

from benchmarks.measuring import Result, run
from zoo.data.documents import read_documents
from zoo.data.fetch import fetch
from zoo.workflows.recipes import read_recipe

PREPARE = """
import sys, time
from zoo import source
from zoo.data import corpus, fetch, tokenizers, tokens

start = time.perf_counter()
prepared = corpus.prepare({"text": fetch.fetch(source.Source(path=sys.argv[1]))}, source.SplitSettings())
tokens.tokenize(prepared, "train", tokens.train_tokenizer(prepared, tokenizers.TokenizerSettings()))
print(time.perf_counter() - start)
"""


def measure() -> Iterator[Result]:
    """All of Simple English Wikipedia, against every tenth article of it."""
    with tempfile.TemporaryDirectory() as folder:
        paths = Path(folder, "tenth.jsonl"), Path(folder, "all.jsonl")
        with paths[0].open("w") as tenth, paths[1].open("w") as whole:
            documents = read_documents(fetch(read_recipe("awd-lstm-en").data["wikipedia"]))
            for turn, document in zip(itertools.cycle(range(10)), documents):
                line = json.dumps({"text": "\n".join(document)}) + "\n"
                whole.write(line)
                tenth.write("" if turn else line)
        small, large = (run("-c", PREPARE, path, ZOO_CACHE=Path(folder, "cache")) for path in paths)
        size = paths[1].stat().st_size / 1e6
    yield Result(f"preparing {size:.0f} MB of text, time over a tenth's", float(large.output) / float(small.output), 11)
    yield Result(f"preparing {size:.0f} MB of text, peak memory in MB", large.megabytes, 2000)
