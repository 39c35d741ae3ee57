"""We and our peers, side by side: python -m benchmarks peers"""

import tempfile
from collections.abc import Iterator
from pathlib import Path

import zoo
from benchmarks import fastai_peer, sentence_transformers_peer, toxic_bert
from benchmarks.measuring import Result, least_seconds, run

# Two runs of one process differ by a few percent.
LEVEL = 0.95


def first_neighbours() -> Result:
    """gensim is quickest when it maps its own format into memory. That file has no subwords, which malay2vec loads."""
    with tempfile.TemporaryDirectory() as folder:
        text, native = str(zoo.export("malay2vec", "word2vec", Path(folder, "text"))), str(Path(folder, "native"))
        gensim = "from gensim.models import KeyedVectors; vectors = KeyedVectors"
        run("-c", f"{gensim}.load_word2vec_format({text!r}); vectors.save({native!r}, separately=['vectors'])")
        starts = "import zoo; vectors = zoo.load('malay2vec')", f"{gensim}.load({native!r}, mmap='r')"
        own, other = least_seconds(*(["-c", f"{start}; vectors.most_similar('sekolah')"] for start in starts))
    return Result(f"from start to most_similar, gensim's {other:.2f} s over our {own:.2f}", other / own, LEVEL, True)


def measure() -> Iterator[Result]:
    yield from fastai_peer.measure()
    yield from toxic_bert.measure()
    yield from sentence_transformers_peer.measure()
    yield first_neighbours()
