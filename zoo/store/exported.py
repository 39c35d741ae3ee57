"""A model exported to ONNX: a folder with its graph, its tokenizer and its settings."""

import shutil
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from zoo.errors import ZooError, import_extra
from zoo.settings import SettingsType, parse
from zoo.store.artifact import Artifact, describe_file, matches, write_json
from zoo.store.manifest import RECIPE, Manifest, read_manifest
from zoo.store.weights import WEIGHTS

GRAPH, SETTINGS, REQUIREMENTS = "model.onnx", "settings.json", "requirements.txt"
# All that `zoo.load_onnx` imports, for any kind of model.
PACKAGES = (
    "confusable-homoglyphs numpy onnxruntime pydantic regex safetensors scikit-learn scipy sentencepiece tokenizers"
)


@dataclass(frozen=True)
class Exported:
    """`manifest` is the artifact's, with the export's own files."""

    folder: Path
    manifest: Manifest

    def section(self, name: str, schema: type[SettingsType]) -> SettingsType:
        values = {"settings": self.manifest.settings, "learned": self.manifest.learned, **self.manifest.settings}
        return parse(schema, values.get(name), f"The {name} in {self.folder / SETTINGS}")

    def session(self) -> Any:
        runtime = import_extra("onnxruntime", "onnx")
        return runtime.InferenceSession(self.folder / GRAPH, providers=["CPUExecutionProvider"])


def complete_export(artifact: Artifact, folder: Path) -> None:
    """Add to the graph in `folder` all that it needs to be used."""
    for name, path in artifact.paths.items():
        if name not in (WEIGHTS, RECIPE) and not name.endswith(("/model.safetensors", "/config.json")):
            (folder / name).parent.mkdir(exist_ok=True)
            shutil.copyfile(path, folder / name)
    paths = sorted(filter(Path.is_file, folder.rglob("*")))
    files = {path.relative_to(folder).as_posix(): describe_file(path) for path in paths}
    write_json(folder / SETTINGS, artifact.manifest.model_copy(update={"files": files, "external": {}}))
    (folder / REQUIREMENTS).write_text("\n".join(PACKAGES.split()) + "\n")


def open_export(folder: Path) -> Exported:
    if not (folder / SETTINGS).is_file():
        raise ZooError(f"{folder} has no {SETTINGS}. Give a folder that `zoo export --format onnx` made.")
    manifest = read_manifest(folder / SETTINGS)
    for name in {GRAPH, *manifest.files}:
        if name not in manifest.files or not matches(folder / name, manifest.files[name]):
            raise ZooError(f"{folder / name} is missing or damaged. Export the model again.")
    return Exported(folder, manifest)
