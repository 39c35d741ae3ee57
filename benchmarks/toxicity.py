"""toxicity-en's memory over a million rows.

Run by itself, it compares its accuracy with toxic-bert's on the very same rows, and on held-out chat:
python -m benchmarks.toxicity
"""

import csv
import itertools
import tempfile
from collections.abc import Iterator
from pathlib import Path

import zoo
from benchmarks.measuring import Result, peak_megabytes

STREAMED_ROWS = 1_000_000
CHAT_LINES = {"irc_test": 1500, "reddit_test": 1000}


def texts(source: str, count: int) -> list[str]:
    from zoo.data.fetch import fetch
    from zoo.data.labels import read_examples
    from zoo.workflows.recipes import read_recipe

    sample = read_recipe("toxicity-en").data[source].model_copy(update={"sample": count})
    return [example.text for example in read_examples(fetch(sample)) if example.text]


def measure() -> Iterator[Result]:
    with tempfile.TemporaryDirectory() as folder:
        rows, out = Path(folder, "rows.csv"), Path(folder, "out.csv")
        with rows.open("w", newline="", encoding="utf-8") as stream:
            # Every row has a word of its own, so that nothing which remembers words can stay small by luck.
            pairs = zip(range(STREAMED_ROWS), itertools.cycle(texts("dynahate", 20_000)))
            csv.writer(stream).writerows(itertools.chain([["text"]], ([f"{text} x{number}"] for number, text in pairs)))
        peak = peak_megabytes("-m", "zoo", "run", "toxicity-en", "--input", rows, "--output", out, "--device", "cpu")
    yield Result("classifying a million rows, peak MB", peak, 1000)


def compare() -> None:
    from zoo.workflows.evaluate import Evaluator
    from zoo.workflows.recipes import read_recipe

    recipe = read_recipe("toxicity-en-bert")
    evaluator, ours, theirs = (
        Evaluator(recipe, recipe.evaluations),
        zoo.load("toxicity-en"),
        zoo.info(recipe.name).metrics,
    )
    for name, evaluation in recipe.evaluations.items():
        found = evaluator.measure(ours, name).metrics["auc"]
        print(
            f"{evaluation.title}, {found.items:,} rows: AUC {found.value:.3f}; toxic-bert {theirs[f'{name}/auc']:.3f}"
        )


def compare_on_chat() -> None:
    """The chat has no labels, so toxic-bert's verdicts stand in for them."""
    from zoo.families.classifier.distillation import teacher_scores
    from zoo.workflows.load import open_model, resolve

    ours, teacher = zoo.load("toxicity-en"), open_model(resolve("toxicity-en-bert"), "cpu")
    for source, count in CHAT_LINES.items():
        lines = texts(source, count)
        toxic = teacher_scores(teacher, lines, ["toxic"])[:, 0] >= 0.5
        flagged = ours.decide(ours.predict_proba(lines))[:, 1]
        for verdict, rows in (("clean", ~toxic), ("toxic", toxic)):
            print(f"{source}: flags {flagged[rows].sum()} of the {rows.sum():,} lines that toxic-bert finds {verdict}")


if __name__ == "__main__":
    compare()
    compare_on_chat()
