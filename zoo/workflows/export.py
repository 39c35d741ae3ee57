"""Writing a model in another program's format, and running one that was written as ONNX."""

import tempfile
from pathlib import Path
from typing import Any

from zoo.errors import ZooError
from zoo.families import family
from zoo.files import require_free, staged
from zoo.store.exported import GRAPH, SETTINGS, complete_export, open_export
from zoo.workflows.load import Reference, config_of, open_model, resolve


def export(reference: Reference, file_format: str, out: Path, overwrite: bool) -> Path:
    if file_format == "onnx":
        return _export_onnx(reference, out, overwrite)
    require_free(out, overwrite)
    artifact, model = open_model(resolve(reference), "cpu")
    with staged(out) as partial:
        family(artifact.manifest.family).export(model, file_format, partial)
    return out


def load_onnx(folder: Path) -> Any:
    exported = open_export(folder)
    return family(exported.manifest.family).load_onnx(exported)


def _export_onnx(reference: Reference, out: Path, overwrite: bool) -> Path:
    if out.is_file():
        raise ZooError(f"{out} is a file, and an ONNX export is a folder. Choose another name.")
    if out.exists() and any(out.iterdir()) and not (overwrite and (out / GRAPH).is_file()):
        remedy = ", or pass --overwrite to replace the export in it" * (out / GRAPH).is_file()
        raise ZooError(f"{out} is not empty. Choose another folder{remedy}.")
    artifact, model = open_model(resolve(reference), "cpu")
    graph = family(artifact.manifest.family).onnx_graph(config_of(artifact), model)
    out.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=".partial-", dir=out) as name:
        graph.save(Path(name, GRAPH))
        complete_export(artifact, Path(name))
        # The folder may hold the user's own files too, so only ours are replaced, and the settings last.
        for path in sorted(filter(Path.is_file, Path(name).rglob("*")), key=lambda path: path.name == SETTINGS):
            (target := out / path.relative_to(name)).parent.mkdir(exist_ok=True)
            path.replace(target)
    return out
