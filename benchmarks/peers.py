"""We and our peers, side by side: python -m benchmarks peers"""

import tempfile
from collections.abc import Iterator
from pathlib import Path

import zoo
from benchmarks import fastai_peer, toxicity
from benchmarks.measuring import Result, run


def first_neighbours() -> Iterator[Result]:
    def seconds(start: str) -> float:
        return min(run("-c", f"{start}; vectors.most_similar('sekolah')").seconds for _ in range(3))

    with tempfile.TemporaryDirectory() as folder:
        text, native = str(zoo.export("malay2vec", "word2vec", Path(folder, "text"))), str(Path(folder, "native"))
        gensim = "from gensim.models import KeyedVectors; vectors = KeyedVectors"
        run("-c", f"{gensim}.load_word2vec_format({text!r}); vectors.save({native!r})")
        own = seconds("import zoo; vectors = zoo.load('malay2vec')")
        for name, load, limit in (
            ("word2vec text", f"load_word2vec_format({text!r})", 2),
            ("its own format, without subwords", f"load({native!r}, mmap='r')", 0.75),
        ):
            other = seconds(f"{gensim}.{load}")
            title = f"from start to most_similar, gensim's {other:.2f} s from {name} over our {own:.2f}"
            yield Result(title, other / own, limit, True)


def measure() -> Iterator[Result]:
    yield from fastai_peer.measure()
    yield toxicity.speed()
    yield from first_neighbours()
