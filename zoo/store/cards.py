"""A model's card, rendered from its manifest and results. Nobody types a number into one."""

import re
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import yaml

from zoo.store.artifact import Artifact
from zoo.store.manifest import CURVE, Manifest
from zoo.store.results import Metric, Results

HUB_TASKS = {
    "language-model": "text-generation",
    "word-vectors": "feature-extraction",
    "classifier": "text-classification",
    "reorder": "other",
    "coreference": "token-classification",
}


def render(artifact: Artifact, reference: str | None = None, curve: str = CURVE) -> str:
    """`reference` is what the example passes to `zoo.load`; `curve` is where the card finds its picture."""
    manifest, results = artifact.manifest, artifact.results()
    facts = [manifest.version, manifest.task, ", ".join(manifest.languages), f"{manifest.parameters:,}"]
    example = (
        f'import zoo\n\nmodel = zoo.load("{reference or "path/to/" + manifest.name}")\n{results.card.example.strip()}'
    )
    parts = [
        f"---\n{yaml.safe_dump(_metadata(manifest, results), sort_keys=False, allow_unicode=True)}---",
        f"# {manifest.name}",
        results.card.summary.strip(),
        table(
            ["version", "task", "language", "parameters", "size", "licence"],
            [[*facts, f"{manifest.size / 1e6:.2f} MB", manifest.license]],
        ),
        "## Use",
        f"```python\n{example.strip()}\n```",
        *_metrics(results),
        *_studies(results, curve if (artifact.folder / CURVE).is_file() else None),
        *_data(manifest, results),
    ]
    if results.card.limits:
        parts += ["## Limits", "\n".join(f"- {' '.join(limit.split())}" for limit in results.card.limits)]
    return "\n\n".join(filter(None, parts)) + "\n"


def credits(manifest: Manifest) -> list[dict[str, str]]:
    """Everything that the model learned from, through its parents too."""
    own = [_credit(source) for source in manifest.settings["data"].values() if source.get("split") != "test"]
    inherited = [credit for parent in manifest.parents for credit in parent.data]
    return _distinct(own + inherited + manifest.learned.get("credits", []))


def _distinct(credits: Iterable[dict[str, str]]) -> list[dict[str, str]]:
    return list({tuple(credit.values()): credit for credit in credits}.values())


def number(value: float) -> str:
    return f"{value:,.1f}" if abs(value) >= 10 else f"{value:.3f}"


def table(columns: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    lines = [[_cell(cell) for cell in row] for row in (columns, *rows)]
    lines.insert(1, ["---"] * len(columns))
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def _cell(value: object) -> str:
    if isinstance(value, float):
        return number(value)
    # Labels and file names are users' text, and must not turn into markup.
    text = f"{value:,}" if isinstance(value, int) else " ".join(str(value).split())
    return re.sub(r"[\\|`*\[\]<>&~$]|(?<![^\W_])_|_(?![^\W_])", r"\\\g<0>", text)


def _credit(source: Mapping[str, Any]) -> dict[str, str]:
    if source.get("github"):
        place = f"github.com/{source['github']} at {source['commit'][:7]}"
    elif source.get("hub"):
        place = f"huggingface.co/datasets/{source['hub']} at {source['revision'][:7]}"
    else:
        place = source.get("url") or source["path"]
    return {
        "title": source.get("title") or place,
        "makers": source["makers"],
        "terms": source["license"],
        "place": place,
    }


def _title(results: Results, evaluation: str) -> str:
    return results.evaluations[evaluation].title or evaluation


def _metadata(manifest: Manifest, results: Results) -> dict[str, Any]:
    task = HUB_TASKS.get(manifest.task, manifest.task)
    # The Hub takes only two- and three-letter codes here.
    languages = [code for code in (language.partition("-")[0] for language in manifest.languages) if len(code) <= 3]
    metadata = {"language": languages, "license": manifest.license, "library_name": "nlp-zoo", "pipeline_tag": task}
    scores = [
        {
            "task": {"type": task},
            "dataset": {"name": _title(results, name), "type": name},
            "metrics": [
                {"type": metric.name, "value": round(metric.value, 4)}
                for metric in results.metrics
                if metric.evaluation == name
            ],
        }
        for name in results.evaluations
    ]
    return metadata | ({"model-index": [{"name": manifest.name, "results": scores}]} if scores else {})


def _metrics(results: Results) -> list[str]:
    if not results.metrics:
        return []
    baselines = list(dict.fromkeys(study.system for study in results.studies if study.baseline))
    studied = {(study.system, study.evaluation, study.name): study.value for study in results.studies}

    def row(metric: Metric) -> list[object]:
        interval = " to ".join(map(number, metric.interval or []))
        beside = [studied.get((system, metric.evaluation, metric.name), "") for system in baselines]
        return [
            _title(results, metric.evaluation),
            metric.count,
            metric.name.replace("_", " "),
            metric.value,
            interval,
            *beside,
        ]

    return [
        "## Metrics",
        "Measured on the saved weights and held-out data. `zoo verify` measures this model's column again.",
        table(["test set", "items", "metric", "this model", "95% interval", *baselines], map(row, results.metrics)),
    ]


def _studies(results: Results, curve: str | None) -> list[str]:
    parts = ["## Studies", "Recorded when the model was trained, like the baselines above."]
    variants = [study for study in results.studies if not study.baseline]
    if variants:
        keys = list(dict.fromkeys((study.evaluation, study.name) for study in variants))
        values = {(study.system, study.evaluation, study.name): study.value for study in variants}
        systems = dict.fromkeys(study.system for study in variants)
        columns = [
            "variant",
            *(f"{_title(results, evaluation)}: {name.replace('_', ' ')}" for evaluation, name in keys),
        ]
        parts.append(
            table(columns, ([system, *(values.get((system, *key), "") for key in keys)] for system in systems))
        )
    for detail in results.tables:
        parts += [f"### {_cell(detail.title)}", table(detail.columns, detail.rows)]
    if training := results.training:
        work = (
            f"{training.steps:,} steps over {training.tokens:,} tokens"
            if training.steps and training.tokens
            else "Training"
        )
        time = f"{training.seconds / 60:.0f} minutes" if training.seconds >= 120 else f"{training.seconds:.1f} seconds"
        parts += ["### Training", f"{work} took {time} ({training.hardware})."]
    if curve:
        parts.append(f"![Loss and learning rate by step]({curve})")
    return parts


def _data(manifest: Manifest, results: Results) -> list[str]:
    sources = [source for source in manifest.settings["data"].values() if source.get("split") == "test"]
    sources += [evaluation.data.model_dump() for evaluation in results.evaluations.values() if evaluation.data]
    tests = _distinct(map(_credit, sources))
    rows = [
        [use, *credit.values()] for use, group in (("training", credits(manifest)), ("test", tests)) for credit in group
    ]
    parents = ", ".join(f"{parent.name}@{parent.version} ({parent.license})" for parent in manifest.parents)
    return [
        "## Data and credit",
        parents and f"Built on {parents}.",
        table(["use", "data", "makers", "terms", "from"], rows),
    ]
