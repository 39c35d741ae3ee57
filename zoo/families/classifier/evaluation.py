"""Measuring a classifier, with its per-label scores and confusion matrix."""

import numpy as np
from sklearn.metrics import precision_recall_fscore_support

from zoo.data.labels import read_examples
from zoo.errors import ZooError
from zoo.families.classifier.config import Config
from zoo.families.classifier.model import Classifier
from zoo.families.classifier.rows import Rows, encode, read_dataset
from zoo.families.contract import Measured, Test
from zoo.metrics.classification import figures
from zoo.progress import report
from zoo.store.results import Table

QUICK_ROWS = 200


def check(config: Config, test: Test) -> None:
    dataset = read_dataset(test.own_data(), config.split)
    _rows(config, test, dataset.labels, dataset.multi_label)


def evaluate(config: Config, model: Classifier, test: Test) -> Measured:
    texts, truth = _rows(config, test, model.labels, model.multi_label)
    if test.quick:
        # Taken from each label in turn, so that a sorted file's subset still has them all.
        first_label = truth.argmax(axis=1)
        turns = (np.cumsum(first_label[:, None] == np.arange(truth.shape[1]), axis=0))[
            np.arange(len(texts)), first_label
        ]
        kept = np.argsort(turns, kind="stable")[:QUICK_ROWS]
        texts, truth = [texts[row] for row in kept], truth[kept]
    scores = model.predict_proba(texts)
    chosen = model.decide(scores)

    title = test.evaluation.title or "this file"
    rows: list[list[str | int | float]] = []
    for index, label in enumerate(model.labels):
        *found, _ = precision_recall_fscore_support(
            truth[:, index], chosen[:, index], average="binary", zero_division=0
        )
        rows.append([label, *map(float, found), int(truth[:, index].sum())])
    per_label = Table(title=f"Each label: {title}", columns=["label", "precision", "recall", "F1", "rows"], rows=rows)
    if model.multi_label:
        columns = ["found", "missed", "false alarm", "rightly absent"]
        counts = np.stack([truth & chosen, truth & ~chosen, ~truth & chosen, ~truth & ~chosen], axis=2).sum(axis=0)
    else:
        columns, counts = [f"as {label}" for label in model.labels], truth.T.astype(int) @ chosen
    confusion = Table(
        title=f"Confusion matrix: {title}",
        columns=["true label", *columns],
        rows=[[label, *row] for label, row in zip(model.labels, counts.tolist(), strict=True)],
    )
    return Measured(figures(truth, chosen, scores, model.multi_label), (per_label, confusion))


def _rows(config: Config, test: Test, labels: list[str], multi_label: bool) -> Rows:
    if test.data is None:
        if not (rows := read_dataset(test.own_data(), config.split).splits["test"]).texts:
            raise ZooError("No rows are held out to measure on. Add rows, raise 'split.test', or give a test file.")
        return rows
    examples = list(read_examples(test.data))
    usable = [example for example in examples if example.text and (example.labels or multi_label)]
    if not usable:
        raise ZooError(f"{test.data.files[0]} has no labelled rows to measure on.")
    if len(usable) < len(examples):
        report(f"{len(examples) - len(usable)} of {len(examples)} rows have no text or no label, and are not scored")
    return encode(usable, labels, multi_label)
