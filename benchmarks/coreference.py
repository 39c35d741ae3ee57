"""coref-en's speed and memory on a text as long as a novel."""

import sys
import time
from collections.abc import Iterator

import zoo
from benchmarks.measuring import Result, isolated

WORDS = 100_000


def prose(words: int) -> str:
    """GUM's documents end to end. Its punctuation is attached as usual, so words are what spaces part."""
    from zoo.data.fetch import fetch
    from zoo.families.coref.data import read_source
    from zoo.workflows.recipes import read_recipe

    text = "\n\n".join(each.text for each in read_source(fetch(read_recipe("coref-en").data["gum"])))
    return text[: -len(text.split(maxsplit=words)[-1])]


def measure() -> Iterator[Result]:
    short, long = (isolated("-m", __name__, words) for words in (WORDS // 10, WORDS))
    yield Result("resolving 100,000 words, words a second", WORDS / float(long.output), 1500, True)
    yield Result("its time over that of 10,000", float(long.output) / float(short.output), 11)
    yield Result("its peak memory, MB", long.megabytes, 2000)


if __name__ == "__main__":
    model, whole = zoo.load("coref-en", "cpu"), prose(int(sys.argv[1]))
    model.resolve("A first call sets things up.")
    start = time.perf_counter()
    model.resolve(whole)
    print(time.perf_counter() - start)
