"""Measuring several models on the same rows, with a paired interval for each one's difference from the first."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from zoo.errors import ZooError
from zoo.files import file_digest
from zoo.metrics.paired import MIN_ITEMS, difference_intervals
from zoo.metrics.values import MetricValue
from zoo.progress import report
from zoo.workflows.evaluate import file_evaluator
from zoo.workflows.load import Reference
from zoo.workflows.runnable import Runnable, open_reference

LOWER_IS_BETTER = {"bits_per_byte"}
# Smaller differences come from rounding alone, as when two models add up their labels in another order.
ROUNDING = 1e-6


@dataclass(frozen=True)
class Difference:
    """How one model differs from the first, by one metric."""

    model: str
    metric: str
    difference: float
    """The model's score less the first model's."""
    interval: tuple[float, float] | None
    """The 95% interval of the difference, by a paired bootstrap. With fewer than 10 items there is none."""
    verdict: Literal["better", "worse", "unclear"]
    """It is `unclear` unless the whole interval is on one side of zero."""
    items: int
    """How many rows, texts or documents were measured."""


@dataclass(frozen=True)
class Comparison:
    """What `zoo.compare` found. Printing it says so in words, by the first metric."""

    scores: dict[str, dict[str, float]]
    """Each model's metrics, under its reference as it was given."""
    differences: list[Difference]
    """One for each metric of each model but the first."""

    def __str__(self) -> str:
        headline = self.differences[0].metric
        return "\n".join(_in_words(each, self.scores) for each in self.differences if each.metric == headline)


def _in_words(found: Difference, scores: dict[str, dict[str, float]]) -> str:
    first = next(iter(scores))
    facts = f"{found.metric} {scores[found.model][found.metric]:.4f} against {scores[first][found.metric]:.4f}"
    if found.metric in LOWER_IS_BETTER:
        facts += ", where lower is better"
    if found.interval is None:
        return f"Too few items to tell {found.model} from {first} ({facts}). It takes at least {MIN_ITEMS}."
    if found.interval == (0, 0):
        return f"{found.model} scores the same as {first} on these {found.items:,} items ({facts})."
    if found.verdict == "unclear":
        return (
            f"These {found.items:,} items do not show whether {found.model} or {first} is better ({facts}). "
            "The difference could be chance."
        )
    return (
        f"{found.model} is {found.verdict} than {first} on these {found.items:,} items ({facts}). "
        "The difference is unlikely to be chance."
    )


def compare(
    references: Sequence[Reference],
    file: Path,
    column: str | None,
    labels: list[str] | None,
    encoding: str | None,
    device: str | None,
) -> Comparison:
    if len(references) < 2:
        raise ZooError("Give two or more models to compare, each as an argument of its own.")
    runnables = dict(zip(_names(references), map(open_reference, references), strict=True))
    (first, task), *others = ((name, runnable.manifest.task) for name, runnable in runnables.items())
    for name, other in others:
        if other != task:
            raise ZooError(f"{first} and {name} do different tasks ({task} and {other}), so they cannot be compared.")
    evaluators = {name: file_evaluator(each, file, column, labels, encoding) for name, each in runnables.items()}

    measured = {}
    for name, runnable in runnables.items():
        report(f"Measuring {name}")
        if _has_learned_from(runnable, file):
            report(f"Warning: {name} learned from these very rows, which flatters it. Compare on rows that are new.")
        try:
            # One model is in memory at a time.
            measured[name] = evaluators[name].measure(runnable.load(device), "file", compared=True).metrics
        except ZooError as error:
            raise ZooError(f"Cannot measure {name}: {error}") from error

    metrics = [metric for metric in measured[first] if _is_shared([each.get(metric) for each in measured.values()])]
    if not metrics:
        raise ZooError(
            f"{' and '.join(runnables)} have no metric that means the same for each on {file}: they read different "
            "labels, rows or tokens in it. Measure each alone with `zoo evaluate`."
        )
    differences = [
        difference
        for metric in metrics
        for difference in _differences(metric, {name: each[metric] for name, each in measured.items()})
    ]
    scores = {name: {metric: each[metric].value for metric in metrics} for name, each in measured.items()}
    return Comparison(scores, differences)


def _names(references: Sequence[Reference]) -> list[str]:
    """Each reference as it was given, with its position if it was given before."""
    names = list(map(str, references))
    return [f"{name} ({at + 1})" if name in names[:at] else name for at, name in enumerate(names)]


def _has_learned_from(runnable: Runnable, file: Path) -> bool:
    sources = runnable.manifest.settings.get("data", {}).values()
    return file.is_file() and file_digest(file) in {
        each.get("sha256") for each in sources if each.get("split") != "test"
    }


def _is_shared(values: Sequence[MetricValue | None]) -> bool:
    resamplings = [value and value.resampling for value in values]
    return resamplings[0] is not None and all(each == resamplings[0] for each in resamplings)


def _differences(metric: str, values: dict[str, MetricValue]) -> list[Difference]:
    def exact(difference: float) -> float:
        return difference if abs(difference) > ROUNDING else 0.0

    (_, first), *others = values.items()
    intervals = difference_intervals([each.resampling for each in values.values() if each.resampling], first.items)
    found = []
    for (name, value), bounds in zip(others, intervals, strict=True):
        interval = bounds and (exact(bounds[0]), exact(bounds[1]))
        verdict: Literal["better", "worse", "unclear"] = "unclear"
        if interval and (interval[0] > 0 or interval[1] < 0):
            verdict = "better" if (interval[1] < 0) == (metric in LOWER_IS_BETTER) else "worse"
        found.append(Difference(name, metric, exact(value.value - first.value), interval, verdict, first.items))
    return found
