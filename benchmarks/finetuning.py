"""`zoo finetune`'s defaults on public Malay data: python -m benchmarks.finetuning [topics|sentiment|curve|privacy]"""

import sys
import tempfile
import time
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from sklearn.metrics import accuracy_score, f1_score
from sklearn.model_selection import StratifiedKFold, train_test_split

import zoo
from zoo.artifacts import plots
from zoo.cli.common import print_table
from zoo.data.fetch import fetch
from zoo.data.labels import read_examples
from zoo.data.writing import write_table
from zoo.families.classifier.linear_training import train_linear
from zoo.hub.download import open_folder
from zoo.source import Source

Rows = Sequence[tuple[str, str]]
SIB = {"github": "dadelani/sib-200", "commit": "593cea88519930f776c1a4a1980b6a35b39dca57"}
TOPICS_TRAIN = Source(
    **SIB,
    files="data/annotated/zsm_Latn/train.tsv",
    sha256="e27a8cad138c0753f22b355ac09e787e13c2875a69d88cfd7e9bea5bad1a2d9f",
)
TOPICS_TEST = Source(
    **SIB,
    files="data/annotated/zsm_Latn/test.tsv",
    sha256="44cf582edf713ddd13a7e0953619e37fd3ca4b23d5ef3d70c9ddf7249b4a6164",
)
SENTIMENT = Source(
    github="mesolitica/malaysian-dataset",
    commit="297ebe60c9c2a55c9f8b760a71ba3bad2ff09859",
    files="sentiment/news-sentiment/sentiment-data-v2.csv",
    sha256="e041f15de3345865312d83adfa8be491f510ad253e257185be78073854002563",
)
CURVE = Path(__file__).parent.parent / "docs" / "labels.png"
CURVE_ROWS = (70, 175, 350)


def rows_of(source: Source) -> Rows:
    return [(example.text, example.labels[0]) for example in read_examples(fetch(source))]


def finetune(training: Rows, test: Rows, metric: str, **overrides: object) -> dict[str, float]:
    """The figure of the blend and of each of its halves, and the minutes that the run took."""
    with tempfile.TemporaryDirectory() as folder:
        paths = Path(folder, "training.jsonl"), Path(folder, "test.jsonl")
        for path, rows in zip(paths, (training, test), strict=True):
            write_table(path, ["text", "label"], rows)
        start = time.perf_counter()
        out = zoo.finetune("awd-lstm-ms", paths[0], Path(folder, "model"), test=paths[1], set=overrides)
        minutes, results = (time.perf_counter() - start) / 60, open_folder(out).results()
    figures = {"blend": next(found.value for found in results.metrics if found.name == metric)}
    return (
        figures
        | {study.system: study.value for study in results.studies if study.name == metric}
        | {"minutes": minutes}
    )


def show(title: str, runs: list[dict[str, float]]) -> None:
    values = np.array([list(run.values()) for run in runs])
    print_table([title, *runs[0]], [*([index, *row] for index, row in enumerate(values)), ["mean", *values.mean(0)]])


def topics() -> None:
    training, test = rows_of(TOPICS_TRAIN), rows_of(TOPICS_TEST)
    show("SIB-200 accuracy, by seed", [finetune(training, test, "accuracy", seed=seed) for seed in range(3)])


def sentiment() -> None:
    rows = rows_of(SENTIMENT)
    folds = StratifiedKFold(5, shuffle=True, random_state=0).split(rows, [label for _, label in rows])
    runs = [finetune(*([rows[index] for index in side] for side in fold), "macro_f1") for fold in folds]
    show("news sentiment macro-F1, by fold", runs)


def curve() -> None:
    training, test = rows_of(TOPICS_TRAIN), rows_of(TOPICS_TEST)
    labels = [label for _, label in training]
    subsets = [train_test_split(training, train_size=size, stratify=labels, random_state=0)[0] for size in CURVE_ROWS]
    sizes, lines = [*CURVE_ROWS, len(training)], {}
    for rows in (*subsets, training):
        found = finetune(rows, test, "accuracy")
        # With nothing learned beforehand, the network needs more passes to do its best.
        scratch = finetune(rows, test, "accuracy", **{"pretrained": False, "training.epochs": 12})
        found["same network from scratch"] = scratch["network alone"]
        for name in ("blend", "ULMFiT alone", "TF-IDF alone", "same network from scratch"):
            lines.setdefault(name, []).append(found[name])
    print_table(["SIB-200 accuracy, by rows", *map(str, sizes)], ([name, *line] for name, line in lines.items()))
    figure = plots.new_figure(6)
    axes = figure.subplots()
    for name, line in lines.items():
        axes.plot(sizes, line, "o-", label=name)
    axes.set(xlabel="labelled rows", ylabel="accuracy on SIB-200 Malay", xticks=sizes)
    axes.legend(fontsize="small")
    plots.save_figure(figure, CURVE)


def privacy() -> None:
    """What the linear model loses by keeping only the features that three distinct rows share."""
    rows, topic_rows = rows_of(SENTIMENT), (rows_of(TOPICS_TRAIN), rows_of(TOPICS_TEST))
    folds = StratifiedKFold(5, shuffle=True, random_state=0).split(rows, [label for _, label in rows])
    splits = [[[rows[index] for index in side] for side in fold] for fold in folds]

    def answers(training: Rows, test: Rows, vectors: object, min_rows: int) -> tuple[list[str], np.ndarray]:
        texts, labels = zip(*training, strict=True)
        names = np.unique(labels)
        model = train_linear(texts, np.array(labels)[:, None] == names, False, vectors, "ms", min_rows)
        return [label for _, label in test], names[model.logits([text for text, _ in test]).argmax(axis=1)]

    table = []
    for name, vectors in {"TF-IDF": None, "TF-IDF with malay2vec": zoo.load("malay2vec")}.items():
        for min_rows in (1, 3):
            scores = [
                f1_score(*answers(training, test, vectors, min_rows), average="macro") for training, test in splits
            ]
            table.append([name, min_rows, accuracy_score(*answers(*topic_rows, vectors, min_rows)), np.mean(scores)])
    print_table(["linear model", "min_rows", "SIB-200 accuracy", "news sentiment macro-F1"], table)


if __name__ == "__main__":
    studies = {"topics": topics, "sentiment": sentiment, "curve": curve, "privacy": privacy}
    for study in sys.argv[1:] or studies:
        studies[study]()
