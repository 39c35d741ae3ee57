"""Writing a model in another program's format."""

import pkgutil
from pathlib import Path

from zoo.artifacts.artifact import Artifact
from zoo.data.frames import Frame
from zoo.errors import ZooError
from zoo.export.onnx_folder import GRAPH, complete_export, staged_export
from zoo.export.quantization import Quantizer
from zoo.files import require_free, staged
from zoo.progress import report
from zoo.registry import REGISTRY
from zoo.workflows.load import Reference, open_model, resolve
from zoo.workflows.verify import verify


def export(
    reference: Reference, file_format: str, out: Path, overwrite: bool, int8: bool, data: Path | Frame | None
) -> Path:
    if int8 and file_format != "onnx":
        raise ZooError(f"--int8 is for the format onnx, not '{file_format}'. Leave it out.")
    if data is not None and not int8:
        raise ZooError("--data is for measuring an int8 export. Add --int8, or leave it out.")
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
            if int8:
                _complete_as_int8(artifact, partial, data)
            else:
                complete_export(artifact, partial)
        return out
    if out.exists() and any(map(out.samefile, (artifact.own_files() | dict(artifact.paths)).values())):
        raise ZooError(f"{out} is one of the model's own files. Choose another name.")
    require_free(out, overwrite)
    model = open_model(artifact, "cpu").model
    with staged(out) as partial:
        write(model, partial)
    return out


def _complete_as_int8(artifact: Artifact, folder: Path, data: Path | Frame | None) -> None:
    """Quantise every matrix, or else only the embeddings, and keep the first graph under which the card still holds."""
    quantizer = Quantizer(folder / GRAPH)
    for only_embeddings, matrices in ((False, "weights"), (True, "embeddings alone")):
        is_exact = quantizer.write(only_embeddings)
        complete_export(artifact, folder)
        if is_exact:
            return
        report(f"Rounding the {matrices} to int8 changes them, so the card's metrics are measured again.")
        if not (moved := [check for check in verify(folder, False, data, None).checks if not check.passed]):
            report(f"With the {matrices} in int8, every metric is within its tolerance.")
            return
        for check in moved:
            report(f"{check.evaluation}/{check.metric} went from {check.recorded} to {check.measured}.")
    names = ", ".join(f"{check.evaluation}/{check.metric}" for check in moved)
    raise ZooError(f"In int8, {artifact.reference} does not keep its {names} within tolerance. Leave out --int8.")
