"""The README's table of models, rendered from the catalogue."""

import re

from zoo.settings import parse
from zoo.store import catalogue
from zoo.store.cards import number, table
from zoo.store.catalogue import ModelInfo
from zoo.store.manifest import RESULTS, read_json
from zoo.store.results import Results

PLACE = re.compile(r"(?<=<!-- models: written by `zoo bundle` -->\n).*?(?=\n<!-- end of models -->)", re.DOTALL)
COLUMNS = "model", "task", "language", "MB", "measured on", "this model", "baseline", "licence"


def with_models(readme: str) -> str:
    models = sorted((entry.info for entry in catalogue.newest().values()), key=lambda info: (info.task, info.name))
    header, rule, *rows = table(COLUMNS, map(_row, models)).splitlines()
    # A cell is escaped as text, so the links are put in afterwards.
    linked = (
        row.replace(info.name, f"[`{info.name}`](cards/{info.name}.md)", 1)
        for info, row in zip(models, rows, strict=True)
    )
    return PLACE.sub(lambda _: "\n".join([header, rule, *linked]), readme)


def _row(info: ModelInfo) -> list[object]:
    path = catalogue.FOLDER / info.name / RESULTS
    results, figures = parse(Results, read_json(path), f"{path} is damaged"), ["", "", ""]
    for metric in results.metrics[:1]:
        key = metric.evaluation, metric.name
        rivals = [each for each in results.studies if each.baseline and (each.evaluation, each.name) == key]
        figures = [
            f"{results.evaluations[metric.evaluation].title or metric.evaluation}: {metric.name.replace('_', ' ')}",
            number(metric.value),
            "".join(f"{number(rival.value)}, {rival.system}" for rival in rivals[:1]),
        ]
    return [info.name, info.task, ", ".join(info.languages), f"{info.size / 1e6:.1f}", *figures, info.license]
