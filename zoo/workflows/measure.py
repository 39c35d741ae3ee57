"""Measuring a trained model, its baselines and its ablations, and writing its results and card."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial

from zoo.artifacts import cards, plots
from zoo.artifacts.artifact import Artifact, write_json
from zoo.artifacts.card_edits import is_edited
from zoo.artifacts.manifest import CARD, CURVE, RESULTS
from zoo.artifacts.results import Metric, Results, Study, Table
from zoo.families import family_of
from zoo.families.base import Job, Trained
from zoo.files import value_digest, write_text
from zoo.progress import report
from zoo.recipe import Evaluation, Recipe
from zoo.workflows.evaluate import Evaluator
from zoo.workflows.load import open_model


def describe(config: Recipe, evaluator: Evaluator, artifact: Artifact, job: Job, trained: Trained) -> object:
    """Measure the model as it was saved, then each system that it is compared with. Returns the model."""
    model = open_model(artifact, job.device).model
    results = _measure(config, evaluator, artifact, model)
    variants = {**trained.variants, **_ablations(config, job, model)}
    studies = [*_compare(evaluator, trained.baselines, baseline=True), *_compare(evaluator, variants, baseline=False)]
    studies += _data_baselines(config, evaluator, config.evaluations)
    recorded = {"studies": studies, "tables": results.tables + trained.tables, "training": trained.training}
    _write_results(artifact, results.model_copy(update=recorded), trained.log)
    return model


def describe_again(
    config: Recipe, evaluator: Evaluator, artifact: Artifact, device: str | None, force: bool = False
) -> None:
    """Renew a finished model's results and card. Baselines that need the run's own files stay as recorded.

    The model is measured only if an evaluation has changed, or with `force`.
    """
    results = artifact.results()
    wanted = Results(manifest=artifact.digest, evaluations=_portable_evaluations(config, evaluator))
    old, new = (each.model_dump()["evaluations"] for each in (results, wanted))
    if force or old != new:
        measured = _measure(config, evaluator, artifact, open_model(artifact, device).model)
        changed = {name: results.evaluations[name].title or name for name in old if old[name] != new.get(name)}
        remade = {table.title for table in measured.tables}
        tables = [
            table
            for table in results.tables
            if table.title not in remade and not any(title in table.title for title in changed.values())
        ]
        studies = [study for study in results.studies if study.evaluation not in changed]
        studies += _data_baselines(config, evaluator, [name for name in new if new[name] != old.get(name)])
        results = measured.model_copy(
            update={"studies": studies, "tables": measured.tables + tables, "training": results.training}
        )
    _write_results(artifact, results.model_copy(update={"card": config.card}))


def _measure(config: Recipe, evaluator: Evaluator, artifact: Artifact, model: object) -> Results:
    metrics = []
    tables: list[Table] = []
    for name in config.evaluations:
        report(f"Measuring on '{name}'")
        measured, quick = evaluator.measure(model, name), evaluator.measure(model, name, quick=True)
        tables += measured.tables
        for metric, (value, interval, count, *_) in measured.metrics.items():
            bounds = list(interval) if interval else None
            metrics.append(
                Metric(
                    evaluation=name,
                    name=metric,
                    value=value,
                    interval=bounds,
                    count=count,
                    quick=quick.metrics[metric].value,
                )
            )
    evaluations = _portable_evaluations(config, evaluator)
    return Results(manifest=artifact.digest, card=config.card, evaluations=evaluations, metrics=metrics, tables=tables)


def _ablations(config: Recipe, job: Job, model: object) -> dict[str, Callable[[], object]]:
    """For each ablation, a function that trains it. Its checkpoints have a folder of their own, so it resumes too."""
    family = family_of(config.model_type)

    def train(ablation: Recipe) -> object:
        work = job.work / f"variant-{value_digest(ablation.identity())[:12]}"
        work.mkdir(exist_ok=True)
        data = {name: job.data[name] for name in ablation.data}
        return family.train_ablation(ablation, replace(job, data=data, work=work), model)

    return {title: partial(train, ablation) for title, ablation in family.ablations(config).items()}


def _compare(
    evaluator: Evaluator, systems: Mapping[str, Callable[[], object]], baseline: bool, only: str | None = None
) -> Iterator[Study]:
    """Build and measure the systems one at a time, so that only one is in memory."""
    if not evaluator.evaluations:
        return
    for system, build in systems.items():
        report(f"Measuring for comparison: {system}")
        model = build()
        for name in [only] if only else evaluator.evaluations:
            for metric, measured in evaluator.measure(model, name).metrics.items():
                yield Study(system=system, evaluation=name, name=metric, value=measured.value, baseline=baseline)


def _data_baselines(config: Recipe, evaluator: Evaluator, names: Iterable[str]) -> Iterator[Study]:
    for name in names:
        systems = family_of(config.model_type).data_baselines(config, config.evaluations[name])
        yield from _compare(evaluator, systems, baseline=True, only=name)


def _portable_evaluations(config: Recipe, evaluator: Evaluator) -> dict[str, Evaluation]:
    return {
        name: evaluation.model_copy(update={"data": evaluator.data[name].source.portable()})
        if evaluation.data
        else evaluation
        for name, evaluation in config.evaluations.items()
    }


def _write_results(artifact: Artifact, results: Results, log: Sequence[dict[str, float]] = ()) -> None:
    """Write the results, the plot and the card."""
    edited = is_edited(artifact)
    write_json(artifact.folder / RESULTS, results)
    if log:
        plots.plot_training(list(log), artifact.folder / CURVE)
    if edited:
        report(f"{artifact.folder / CARD} was edited, so it is kept. For a new card, delete it and run this again.")
    else:
        write_text(artifact.folder / CARD, cards.render(artifact))
