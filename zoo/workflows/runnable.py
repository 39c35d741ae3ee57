"""From a reference to whatever can answer: an artifact or an ONNX export."""

import pkgutil
from dataclasses import dataclass
from pathlib import Path

from zoo.artifacts.artifact import Artifact
from zoo.artifacts.catalogue import Entry, ModelInfo
from zoo.artifacts.manifest import Manifest
from zoo.artifacts.results import Results
from zoo.errors import ZooError
from zoo.export.onnx_folder import Exported, is_export, open_export
from zoo.workflows.load import Reference, locate, open_model, resolve, summarize


@dataclass(frozen=True)
class Runnable:
    """A model whose files have been checked, and which has not been loaded yet."""

    source: Artifact | Exported

    @property
    def manifest(self) -> Manifest:
        return self.source.manifest

    @property
    def reference(self) -> str:
        return f"{self.manifest.name}@{self.manifest.version}"

    def results(self) -> Results:
        return self.source.results()

    def info(self) -> ModelInfo:
        return summarize(self.manifest, self.results())

    def card_file(self, name: str) -> Path | None:
        """One of the manifest's `DESCRIPTIVE_FILES`, if the model has it."""
        if isinstance(self.source, Exported):
            return self.source.card_file(name)
        return self.source.own_files().get(name)

    def load(self, device: str | None = None, **options: object) -> object:
        """The model that users call."""
        if isinstance(self.source, Artifact):
            return open_model(self.source, device, **options).model
        if options:
            raise ZooError(f"An ONNX export has no option '{next(iter(options))}'. Leave it out.")
        if device not in (None, "cpu"):
            raise ZooError(f"An ONNX export runs on the CPU, not on '{device}'. Leave the device out.")
        if not (loader := self.manifest.model_type.onnx_loader):
            raise ZooError(f"This release cannot run an exported {self.manifest.task} model.")
        model = pkgutil.resolve_name(loader)(self.source)
        model.reference = self.reference
        return model


def open_reference(reference: Reference, to_load: bool = False) -> Runnable:
    """Find and check a catalogue name, a Hub repository, an artifact's folder or an export's folder."""
    place = locate(reference)
    if isinstance(place, Path) and is_export(place):
        return Runnable(open_export(place))
    return Runnable(resolve(reference, to_load))


def info(reference: Reference) -> ModelInfo:
    """The catalogue answers for its own models, so that nothing is downloaded."""
    return place.info if isinstance(place := locate(reference), Entry) else open_reference(reference).info()
