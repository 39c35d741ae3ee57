"""Writing a model in another program's format, and running one that was written as ONNX."""

import pkgutil
from pathlib import Path

from zoo.errors import ZooError
from zoo.export.onnx_folder import GRAPH, complete_export, open_export, staged_export
from zoo.files import require_free, staged
from zoo.registry import REGISTRY
from zoo.workflows.load import Reference, open_model, resolve
from zoo.workflows.runnable import Runnable


def export(reference: Reference, file_format: str, out: Path, overwrite: bool) -> Path:
    artifact = resolve(reference)
    exports = artifact.manifest.model_type.exports
    if file_format not in exports:
        others = f"It exports as {' or '.join(exports)}." if exports else "It has no export format."
        if tasks := dict.fromkeys(row.task for row in REGISTRY if file_format in row.exports):
            others += f" That format is for these tasks: {', '.join(tasks)}."
        raise ZooError(f"A {artifact.manifest.task} model cannot be exported as '{file_format}'. {others}")
    write = pkgutil.resolve_name(exports[file_format])
    if file_format == "onnx":
        with staged_export(out, overwrite) as partial:
            write(open_model(artifact, "cpu").model, partial / GRAPH)
            complete_export(artifact, partial)
        return out
    if out.exists() and any(map(out.samefile, (artifact.own_files() | dict(artifact.paths)).values())):
        raise ZooError(f"{out} is one of the model's own files. Choose another name.")
    require_free(out, overwrite)
    model = open_model(artifact, "cpu").model
    with staged(out) as partial:
        write(model, partial)
    return out


def load_onnx(folder: Path) -> object:
    return Runnable(open_export(folder)).load()
