"""Measuring a card's metrics again."""

from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path

from zoo.data.fetch import Fetched, fetch
from zoo.data.frames import ROWS, TEST_ROWS, Frame, as_table
from zoo.errors import ZooError
from zoo.families import schema_of
from zoo.files import file_digest
from zoo.metrics.values import MetricValue
from zoo.progress import report
from zoo.settings import parse
from zoo.source import Source
from zoo.workflows.evaluate import Evaluator
from zoo.workflows.load import Reference
from zoo.workflows.recipes import DATA_FOLDER
from zoo.workflows.runnable import open_reference


@dataclass(frozen=True)
class Check:
    """`measured` is None for a metric that this release does not compute."""

    evaluation: str
    metric: str
    recorded: float | None
    measured: float | None
    tolerance: float

    @property
    def passed(self) -> bool:
        if self.recorded is None or self.measured is None:
            return False
        return abs(self.measured - self.recorded) <= self.tolerance


@dataclass(frozen=True)
class Verification:
    """What `zoo.verify` found: one check for each metric on the card."""

    reference: str
    checks: list[Check]

    @property
    def passed(self) -> bool:
        """Whether every metric is within its tolerance of the recorded value."""
        return all(check.passed for check in self.checks)


def verify(reference: Reference, quick: bool, data: Path | Frame | None, device: str | None) -> Verification:
    runnable = open_reference(reference)
    results = runnable.results()
    if not results.metrics:
        raise ZooError(f"{runnable.reference} records no metrics, so there is nothing to verify.")
    evaluations = {name: evaluation.model_dump() for name, evaluation in results.evaluations.items()}
    settings = runnable.manifest.settings | {"evaluations": evaluations}
    config = parse(schema_of(runnable.manifest.model_type), settings, f"The results of {runnable.reference}")
    measured: dict[tuple[str, str], MetricValue] = {}
    with ExitStack() as files:
        evaluator = Evaluator(config, config.evaluations, lambda source: _fetch(source, data, files))
        model = runnable.load(device)
        for name in config.evaluations:
            report(f"Measuring {runnable.reference} on '{name}'")
            metrics = evaluator.measure(model, name, quick).metrics
            measured |= {(name, metric): value for metric, value in metrics.items()}
    checks = []
    for metric in results.metrics:
        # The tolerance comes from this code, never from the artifact under test.
        found = measured.get((metric.evaluation, metric.name))
        recorded = metric.quick if quick else metric.value
        checks.append(
            Check(
                metric.evaluation,
                metric.name,
                recorded,
                found.value if found else None,
                found.tolerance if found else 0.0,
            )
        )
    return Verification(runnable.reference, checks)


def _fetch(source: Source, data: Path | Frame | None, files: ExitStack) -> Fetched:
    """An artifact knows a local file by name and digest only. It is never trusted to say where to look."""
    if source.path is None:
        return fetch(source)
    name = Path(source.path).name
    if name in (ROWS, TEST_ROWS):
        return _fetch_rows(source, name, data, files)
    places = [data / name, *([data] if data.name == name else [])] if isinstance(data, Path) else []
    for place in (*places, DATA_FOLDER / name):
        if name not in ("", "..") and place.exists():
            return fetch(source.model_copy(update={"path": str(place)}))
    raise ZooError(
        f"These metrics were measured with the local data '{name}'. Give the folder that holds it with --data."
    )


def _fetch_rows(source: Source, name: str, data: Path | Frame | None, files: ExitStack) -> Fetched:
    """Rows that were given in Python are in no file, so they must be given again."""
    rows = "the rows that were given to zoo.finetune" + (" as test=" if name == TEST_ROWS else "")
    if not isinstance(data, Frame):
        raise ZooError(
            f"These metrics were measured with {rows}, which the model does not keep. "
            "Give the same DataFrame or pairs again, in Python: zoo.verify(folder, data=rows)."
        )
    path = files.enter_context(as_table(data, source.columns[0] if source.columns else None, source.labels or [], name))
    if file_digest(path) != source.sha256:
        raise ZooError(f"These are not {rows}. Give the same texts and labels, in the same order and columns.")
    return fetch(source.model_copy(update={"path": str(path)}))
