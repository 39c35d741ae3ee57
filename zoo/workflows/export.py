"""Writing a model in another program's format."""

from pathlib import Path

from zoo.families import family
from zoo.files import require_free, staged
from zoo.workflows.load import Reference, open_model, resolve


def export(reference: Reference, file_format: str, out: Path, overwrite: bool) -> Path:
    require_free(out, overwrite)
    artifact, model = open_model(resolve(reference), "cpu")
    with staged(out) as partial:
        family(artifact.manifest.family).export(model, file_format, partial)
    return out
