"""From a reference to a checked artifact, and from that to a model."""

import importlib
import re
from pathlib import Path
from typing import Any

from zoo.artifacts import catalogue
from zoo.artifacts.artifact import Artifact, copy_files
from zoo.artifacts.catalogue import Entry, ModelInfo
from zoo.artifacts.manifest import MANIFEST, Manifest
from zoo.artifacts.results import Results
from zoo.errors import ZooError
from zoo.export.onnx_folder import Exported, is_export
from zoo.families import family_of, schema_of
from zoo.families.base import Loaded, check_options
from zoo.files import file_digest
from zoo.garbage import collector_paused
from zoo.hub.download import open_folder
from zoo.recipe import Recipe
from zoo.settings import parse

Reference = str | Path
HUB_REFERENCE = re.compile(r"(\w[\w.-]*/\w[\w.-]*)(?:@(\w[\w./-]*))?")


def locate(reference: Reference) -> Path | Entry | tuple[str, str]:
    """Decide what a reference means without any request: a folder, a catalogue entry, or a repository and revision."""
    if not isinstance(reference, str | Path) or reference == "":
        raise ZooError(f"Give a model's name, 'owner/repo' or a folder, not {reference!r}.")
    folder = Path(reference).expanduser()
    if isinstance(reference, str):
        name, at, version = reference.partition("@")
        if name in catalogue.newest():
            entry = catalogue.find(name, version if at else None)
            if is_export(folder) or ((folder / MANIFEST).is_file() and file_digest(folder / MANIFEST) != entry.digest):
                raise ZooError(
                    f"'{reference}' is both a zoo model and a folder here that holds another. "
                    f"Write ./{reference} for the folder, or {name}@{entry.info.version} for the zoo's."
                )
            return entry
        if not folder.exists():
            # A mistyped path such as runs/model must not be sent to the Hub as a repository's name.
            if (on_hub := HUB_REFERENCE.fullmatch(reference)) and (at or not folder.parent.is_dir()):
                return on_hub[1], on_hub[2] or "main"
            if folder.name == reference:
                return catalogue.find(name, None)
    if not folder.is_dir():
        hint = " For the Hub repository of that name, add @main." if HUB_REFERENCE.fullmatch(str(reference)) else ""
        raise ZooError(
            f"{folder} is a file; give the model's folder."
            if folder.exists()
            else f"The folder {folder} does not exist.{hint}"
        )
    return folder


def resolve(reference: Reference, to_load: bool = False) -> Artifact:
    """For an artifact `to_load`, torch is imported while another core checks an encoder's weights."""
    place, meanwhile = locate(reference), _import_torch if to_load else None
    if isinstance(place, Path):
        if is_export(place):
            raise ZooError(
                f"{place} is an ONNX export, and this needs the model that it was made from. "
                "To run an export, use `zoo run`, `zoo serve` or zoo.load_onnx."
            )
        artifact = open_folder(place, meanwhile=meanwhile)
        # Nothing pins a folder's manifest, but its results hold the digest that it had.
        artifact.results()
        return artifact
    if isinstance(place, Entry) and (folder := catalogue.bundled_folder(place)):
        return open_folder(folder, place.digest, meanwhile)
    from zoo.hub.download import fetch_artifact

    if isinstance(place, tuple):
        return fetch_artifact(*place)
    if place.repository is None or place.commit is None:
        raise catalogue.unavailable(place)
    return fetch_artifact(place.repository, place.commit, place.digest)


def config_of(artifact: Artifact | Exported) -> Recipe:
    manifest = artifact.manifest
    schema = schema_of(manifest.model_type)
    return parse(schema, manifest.settings, f"The settings of the model in {artifact.folder}")


@collector_paused()
def _import_torch() -> None:
    importlib.import_module("torch")


@collector_paused()
def open_model(artifact: Artifact, device: str | None = None, **options: Any) -> Loaded:
    family = family_of(artifact.manifest.model_type)
    check_options(family.load, options, f"Loading {artifact.manifest.name}")
    model = family.load(config_of(artifact), artifact, device, **options)
    model.reference = artifact.reference  # type: ignore[attr-defined]
    return Loaded(artifact, model)


def summarize(manifest: Manifest, results: Results) -> ModelInfo:
    return ModelInfo(
        name=manifest.name,
        version=manifest.version,
        task=manifest.task,
        languages=manifest.languages,
        license=manifest.license,
        parameters=manifest.parameters,
        size=manifest.size,
        metrics={f"{metric.evaluation}/{metric.name}": metric.value for metric in results.metrics},
    )


def download(reference: Reference, to: str | Path | None) -> Path:
    artifact = resolve(reference)
    if to is None:
        return artifact.folder
    target = Path(to).expanduser()
    files = artifact.own_files() | dict(artifact.paths)
    if not all(
        (target / name).is_file() and file_digest(target / name) == file_digest(path) for name, path in files.items()
    ):
        copy_files(files, target)
    return open_folder(target).folder
