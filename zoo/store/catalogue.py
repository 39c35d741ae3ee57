"""The list of released models. It uses only the standard library, so that `zoo list` is quick."""

import json
from dataclasses import asdict, dataclass
from pathlib import Path

from zoo.errors import ZooError, suggestion
from zoo.files import write_text

FOLDER = Path(__file__).parent.parent / "pretrained"
CATALOGUE = "catalogue.json"


@dataclass(frozen=True)
class ModelInfo:
    """`size` is in bytes; `metrics` maps "evaluation/metric" to its value, the headline figure first."""

    name: str
    version: str
    task: str
    languages: list[str]
    license: str
    parameters: int
    size: int
    metrics: dict[str, float]


@dataclass(frozen=True)
class Entry:
    """A released version: its manifest's digest, the first package release to bundle it, and its place on the Hub."""

    info: ModelInfo
    digest: str
    package: str
    repository: str | None = None
    commit: str | None = None


def entries() -> list[Entry]:
    """Every version of every model, each model's newest last."""
    saved = json.loads((FOLDER / CATALOGUE).read_bytes())
    return [Entry(**entry | {"info": ModelInfo(**entry["info"])}) for entry in saved]


def newest() -> dict[str, Entry]:
    return {entry.info.name: entry for entry in entries()}


def find(name: str, version: str | None) -> Entry:
    versions = {entry.info.version: entry for entry in entries() if entry.info.name == name}
    if not versions:
        raise ZooError(f"There is no model or folder called '{name}'. {suggestion(name, newest())}")
    if version is not None and version not in versions:
        raise ZooError(
            f"This release of nlp-zoo knows {name} in version {', '.join(versions)}, not '{version}'. "
            "A newer version may need: pip install --upgrade nlp-zoo"
        )
    return versions[version] if version else list(versions.values())[-1]


def bundled_folder(entry: Entry) -> Path | None:
    """The package holds only a model's newest version."""
    folder = FOLDER / entry.info.name
    return folder if newest()[entry.info.name] == entry and folder.is_dir() else None


def version_key(version: str) -> tuple[int, ...]:
    return tuple(map(int, version.split(".")))


def record(new: Entry) -> None:
    """Add or update an entry. A released version never changes."""
    known = {(entry.info.name, version_key(entry.info.version)): entry for entry in entries()}
    key = new.info.name, version_key(new.info.version)
    if key in known and known[key].digest != new.digest:
        raise ZooError(f"{new.info.name}@{new.info.version} is already released as a different model. Raise 'version'.")
    known[key] = new
    write_text(FOLDER / CATALOGUE, json.dumps([asdict(known[key]) for key in sorted(known)], indent=2) + "\n")
