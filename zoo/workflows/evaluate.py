"""Measuring a model on its recipe's test sets, or on a user's file."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import cache
from pathlib import Path

from zoo.data.fetch import Fetched, fetch
from zoo.families import family_of
from zoo.families.base import EvalRequest, EvalResult
from zoo.recipe import Evaluation, Recipe
from zoo.settings import parse
from zoo.source import Source
from zoo.workflows.load import Reference, config_of
from zoo.workflows.runnable import Runnable, open_reference

Fetch = Callable[[Source], Fetched]


class Evaluator:
    """Runs a recipe's evaluations. Their data is fetched and checked at once, and the model's own when needed."""

    def __init__(self, config: Recipe, evaluations: Mapping[str, Evaluation], get: Fetch = fetch) -> None:
        self._config, self.evaluations = config, evaluations
        self._cache: dict[str, object] = {}
        sources = {name: each.data or config.data.get(each.source or "") for name, each in evaluations.items()}
        self.data = {name: get(source) for name, source in sources.items() if source}
        self.own_data = cache(lambda: {name: get(source) for name, source in config.data.items()})

    def check(self) -> None:
        for name in self.evaluations:
            family_of(self._config.model_type).check(self._config, self._request(name, quick=False))

    def measure(self, model: object, name: str, quick: bool = False, compared: bool = False) -> EvalResult:
        request = replace(self._request(name, quick), compared=compared)
        return family_of(self._config.model_type).evaluate(self._config, model, request)

    def _request(self, name: str, quick: bool) -> EvalRequest:
        return EvalRequest(self.evaluations[name], self.data.get(name), self.own_data, quick, self._cache)


def file_source(file: str | Path, column: str | None, labels: list[str] | None, encoding: str | None) -> Source:
    values = {
        "path": str(file),
        "columns": [column] if column else None,
        "labels": labels or None,
        "encoding": encoding,
    }
    return parse(Source, values, "The options")


def file_evaluator(
    runnable: Runnable, file: str | Path, column: str | None, labels: list[str] | None, encoding: str | None
) -> Evaluator:
    """Its one evaluation is called "file"."""
    source = file_source(file, column, labels, encoding)
    evaluation = Evaluation(kind=family_of(runnable.manifest.model_type).file_evaluation, data=source)
    return Evaluator(config_of(runnable.source), {"file": evaluation})


def evaluate(
    reference: Reference,
    file: str | Path,
    column: str | None,
    labels: list[str] | None,
    encoding: str | None,
    device: str | None,
) -> EvalResult:
    runnable = open_reference(reference)
    return file_evaluator(runnable, file, column, labels, encoding).measure(runnable.load(device), "file")
