"""A model exported to ONNX: a folder with its graph, its tokenizer and its settings.

Writing one replaces an older export in the same folder, and leaves the user's own files there alone.
"""

import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from zoo.artifacts.artifact import Artifact, describe_file, matches, write_json
from zoo.artifacts.manifest import (
    DESCRIPTIVE_FILES,
    MANIFEST,
    RECIPE,
    RESULTS,
    File,
    Manifest,
    read_json,
    read_manifest,
)
from zoo.artifacts.results import Results
from zoo.artifacts.weights import WEIGHTS
from zoo.errors import ZooError, import_extra
from zoo.export.requirements import EARLIER_PACKAGES, requirements
from zoo.files import contents, file_digest
from zoo.settings import SettingsType, parse

GRAPH, SETTINGS, REQUIREMENTS = "model.onnx", "settings.json", "requirements.txt"
# The card has a folder of its own, since users keep a README.md beside the graph.
CARD_FOLDER = "card"
PARTIAL, LOCK = ".partial-export", ".partial-lock"


class Session:
    """An onnxruntime session that can be pickled. The pickle holds the graph, so a worker needs no folder."""

    def __init__(self, graph: Path | bytes, expected: File) -> None:
        self._graph, self._expected = graph, expected
        # Unless it is told not to, onnxruntime reports its use to its makers.
        os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
        onnxruntime = import_extra("onnxruntime", "onnx")
        options = onnxruntime.SessionOptions()
        # It would keep a plan of its memory for every shape of batch that it has seen.
        options.enable_mem_pattern = False
        # torch and NumPy follow this variable, and onnxruntime alone would not.
        if (threads := os.environ.get("OMP_NUM_THREADS", "")).isdecimal():
            options.intra_op_num_threads = int(threads)
        # Idle threads would otherwise keep every core busy between a server's requests.
        options.add_session_config_entry("session.intra_op.allow_spinning", "0")
        self._session = onnxruntime.InferenceSession(graph, options, providers=["CPUExecutionProvider"])
        self.run = self._session.run
        self.get_inputs, self.get_outputs = self._session.get_inputs, self._session.get_outputs

    def __reduce__(self) -> tuple[Any, ...]:
        graph = self._graph
        if isinstance(graph, Path):
            if not matches(graph, self._expected):
                raise ZooError(f"{graph} has changed since it was loaded. Load the export again, and pickle that.")
            # A graph of over 2 GB has its weights in a second file, and opens only from its folder.
            if not graph.with_name(f"{GRAPH}.data").exists():
                graph = graph.read_bytes()
        return type(self), (graph, self._expected)


@dataclass(frozen=True)
class Exported:
    """`manifest` is the artifact's, with the export's own files."""

    folder: Path
    manifest: Manifest

    def section(self, name: str, schema: type[SettingsType]) -> SettingsType:
        values = {"settings": self.manifest.settings, "learned": self.manifest.learned, **self.manifest.settings}
        return parse(schema, values.get(name), f"The {name} in {self.folder / SETTINGS}")

    def session(self) -> Session:
        return Session((self.folder / GRAPH).resolve(), self.manifest.files[GRAPH])

    def card_file(self, name: str) -> Path | None:
        """Exports from before 0.5.0 have no card."""
        return self.folder / CARD_FOLDER / name if f"{CARD_FOLDER}/{name}" in self.manifest.files else None

    def results(self) -> Results:
        if path := self.card_file(RESULTS):
            return parse(Results, read_json(path), f"{path} is damaged")
        return Results(manifest=file_digest(self.folder / SETTINGS))


def complete_export(artifact: Artifact, folder: Path) -> None:
    """Add to the graph in `folder` all that it needs to be used."""
    card = {f"{CARD_FOLDER}/{name}": path for name, path in artifact.own_files().items() if name in DESCRIPTIVE_FILES}
    for name, path in {**artifact.paths, **card}.items():
        if name not in (WEIGHTS, RECIPE) and not name.endswith(("/model.safetensors", "/config.json")):
            (folder / name).parent.mkdir(exist_ok=True)
            shutil.copyfile(path, folder / name)
    (folder / REQUIREMENTS).write_bytes("".join(f"{line}\n" for line in requirements(artifact.paths)).encode())
    paths = sorted(path for path in folder.rglob("*") if path.is_file() and path != folder / SETTINGS)
    files = {path.relative_to(folder).as_posix(): describe_file(path) for path in paths}
    write_json(folder / SETTINGS, artifact.manifest.model_copy(update={"files": files, "external": {}}))


def is_export(folder: Path) -> bool:
    return (folder / SETTINGS).is_file() and not (folder / MANIFEST).exists()


def open_export(folder: Path) -> Exported:
    if not (folder / SETTINGS).is_file():
        raise ZooError(f"{folder} has no {SETTINGS}. Give a folder that `zoo export --format onnx` made.")
    manifest = read_manifest(folder / SETTINGS)
    for name in {GRAPH, *manifest.files} - {REQUIREMENTS}:
        if name not in manifest.files or not matches(folder / name, manifest.files[name]):
            raise ZooError(f"{folder / name} is missing or damaged. Export the model again.")
    return Exported(folder, manifest)


@contextmanager
def staged_export(out: Path, overwrite: bool) -> Iterator[Path]:
    """Yield an empty folder. On success, the export made there takes the place of the one in `out`."""
    if out.is_file():
        raise ZooError(f"{out} is a file, and an ONNX export is a folder. Choose another name.")
    is_new = not out.exists()
    out.mkdir(parents=True, exist_ok=True)
    try:
        with _locked(out):
            _clear_unfinished(out)
            older = _replaceable(out, overwrite)
            try:
                (out / PARTIAL).mkdir()
                yield out / PARTIAL
                _move_in(out, older)
            finally:
                _clear_unfinished(out)
    finally:
        if is_new and not any(out.iterdir()):
            out.rmdir()


@contextmanager
def _locked(out: Path) -> Iterator[None]:
    # A machine that only runs exports does not have filelock.
    from filelock import FileLock, Timeout

    try:
        held = FileLock(out / LOCK, timeout=0).acquire()
    except Timeout as error:
        raise ZooError(f"Another export is writing to {out}. Wait for it, or choose another folder.") from error
    try:
        with held:
            yield
    finally:
        (out / LOCK).unlink(missing_ok=True)


def _replaceable(out: Path, overwrite: bool) -> set[str]:
    """The files of the export that is in `out`."""
    if not contents(out):
        return set()
    try:
        files = read_manifest(out / SETTINGS).files
    except (ZooError, OSError) as error:
        raise ZooError(f"{out} is not empty, and holds no export to replace. Choose another folder.") from error
    if not overwrite:
        raise ZooError(f"{out} is not empty. Choose another folder, or pass --overwrite to replace the export in it.")
    names, path = {SETTINGS, *files} - {REQUIREMENTS}, out / REQUIREMENTS
    # Users add to this one. Exports from before 0.5.0 have no digest of it, and list the bare names.
    if REQUIREMENTS in files:
        is_ours = matches(path, files[REQUIREMENTS])
    else:
        is_ours = path.is_file() and set(path.read_text(errors="replace").split()) == EARLIER_PACKAGES
    return names | {REQUIREMENTS} if is_ours else names


def _move_in(out: Path, older: set[str]) -> None:
    names = list(read_manifest(out / PARTIAL / SETTINGS).files)
    for name in names:
        if name not in older and (out / name).exists():
            raise ZooError(
                f"{out / name} is yours, and the export has a file of that name. Move it, or choose another folder."
            )
    for name in older - {SETTINGS}:
        _remove(out, name)
    # The settings go last: until then they tell a later run which files were moved.
    for name in (*names, SETTINGS):
        (out / name).parent.mkdir(exist_ok=True)
        (out / PARTIAL / name).replace(out / name)


def _clear_unfinished(out: Path) -> None:
    """Remove what an export that failed or was killed has left, moved or not."""
    if (out / PARTIAL / SETTINGS).is_file():
        for name, expected in read_manifest(out / PARTIAL / SETTINGS).files.items():
            if not (out / PARTIAL / name).exists() and matches(out / name, expected):
                _remove(out, name)
        (out / PARTIAL / SETTINGS).unlink()
    shutil.rmtree(out / PARTIAL, ignore_errors=True)


def _remove(out: Path, name: str) -> None:
    (out / name).unlink(missing_ok=True)
    if (folder := (out / name).parent) != out:
        with suppress(OSError):
            folder.rmdir()
