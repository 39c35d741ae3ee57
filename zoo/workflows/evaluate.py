"""Measuring a model on its recipe's test sets, or on a user's file."""

from collections.abc import Callable, Mapping
from functools import cache
from pathlib import Path
from typing import Any

from zoo.data.fetch import Fetched, fetch
from zoo.data.source import Source
from zoo.families import family
from zoo.families.contract import Measured, Test
from zoo.recipe import Evaluation, Recipe
from zoo.settings import parse
from zoo.workflows.load import Reference, config_of, open_model, resolve

Fetch = Callable[[Source], Fetched]


class Examiner:
    """Runs a recipe's evaluations. Their data is fetched and checked at once, and the model's own when needed."""

    def __init__(self, config: Recipe, evaluations: Mapping[str, Evaluation], get: Fetch = fetch) -> None:
        self._config, self.evaluations = config, evaluations
        sources = {name: each.data or config.data.get(each.source or "") for name, each in evaluations.items()}
        self.data = {name: get(source) for name, source in sources.items() if source}
        self.own_data = cache(lambda: {name: get(source) for name, source in config.data.items()})

    def check(self) -> None:
        for name in self.evaluations:
            family(self._config.family).check(self._config, self._test(name, quick=False))

    def measure(self, model: Any, name: str, quick: bool = False) -> Measured:
        return family(self._config.family).evaluate(self._config, model, self._test(name, quick))

    def _test(self, name: str, quick: bool) -> Test:
        return Test(self.evaluations[name], self.data.get(name), self.own_data, quick)


def file_source(file: str | Path, column: str | None, labels: list[str] | None, encoding: str | None) -> Source:
    values = {
        "path": str(file),
        "columns": [column] if column else None,
        "labels": labels or None,
        "encoding": encoding,
    }
    return parse(Source, values, "The options")


def evaluate(
    reference: Reference,
    file: str | Path,
    column: str | None,
    labels: list[str] | None,
    encoding: str | None,
    device: str | None,
) -> Measured:
    artifact = resolve(reference)
    source = file_source(file, column, labels, encoding)
    evaluation = Evaluation(kind=family(artifact.manifest.family).file_evaluation, data=source)
    return Examiner(config_of(artifact), {"file": evaluation}).measure(open_model(artifact, device).model, "file")
