"""Reading a recipe by name or path, with overrides."""

import tomllib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from zoo.data.opening import read_whole
from zoo.errors import ZooError, suggestion
from zoo.families import family
from zoo.recipe import Recipe
from zoo.settings import merged, parse

FOLDER = Path(__file__).parent.parent / "recipes"
PLACES = {"path", "url", "github", "hub"}
# Keys that belong to one place, and say nothing true about another.
PLACE_KEYS = PLACES | {"commit", "revision", "files", "member", "sha256", "title", "makers", "license"}


def recipe_names() -> list[str]:
    return sorted(path.stem for path in FOLDER.glob("*.toml"))


def parse_override(assignment: str) -> tuple[str, Any]:
    """Split `key=value`. The value is TOML, or else plain text."""
    key, equals, text = assignment.partition("=")
    if not equals or not key.strip():
        raise ZooError(f"'{assignment}' is not of the form key=value, as in training.epochs=3.")
    try:
        return key.strip(), tomllib.loads(f"value = {text}")["value"]
    except tomllib.TOMLDecodeError:
        return key.strip(), text


def recipe_path(recipe: str | Path) -> Path:
    path = Path(recipe).expanduser()
    if isinstance(recipe, str) and recipe in recipe_names():
        path = FOLDER / f"{recipe}.toml"
    if not path.is_file():
        raise ZooError(f"There is no recipe or file called '{recipe}'. {suggestion(path.stem, recipe_names())}")
    return path


def read_recipe(recipe: str | Path, overrides: Mapping[str, Any] | None = None) -> Recipe:
    """Relative paths in the file start at its folder; those in `overrides`, at the working folder."""
    return build_recipe(_read_values(recipe_path(recipe), ()), overrides or {}, f"The recipe {recipe}")


def _read_values(path: Path, readers: tuple[Path, ...]) -> dict[str, Any]:
    """The file's keys, laid over those of the recipe that it is `based_on`."""
    if path.resolve() in readers:
        raise ZooError(f"The recipe {path} is based on itself.")
    try:
        values = tomllib.loads(read_whole(path, None))
    except tomllib.TOMLDecodeError as error:
        raise ZooError(f"{path} is not valid TOML: {error}") from error
    _anchor_paths(values, path.parent)
    if (base := values.pop("based_on", None)) is None:
        return values
    base_path = recipe_path(base if base in recipe_names() else path.parent / str(base))
    return merged(_read_values(base_path, (*readers, path.resolve())), values)


def build_recipe(values: dict[str, Any], overrides: Mapping[str, Any], origin: str) -> Recipe:
    # A new place for a source clears the old one's keys, so it goes before any override of those.
    for key in sorted(overrides, key=lambda key: key.rpartition(".")[2] not in PLACES):
        _assign(values, key, overrides[key])
    if "family" not in values:
        raise ZooError(f"{origin}: the key 'family' is missing.")
    if "language" not in values:
        raise ZooError(f"{origin}: the key 'language' is missing. Give its code, as in --set language=sw.")
    return parse(family(values["family"]).schema_of(values), _fill(values, str(values["language"])), origin)


def _assign(values: dict[str, Any], key: str, value: Any) -> None:
    *sections, last = key.split(".")
    for section in sections:
        values = values.setdefault(section, {})
        if not isinstance(values, dict):
            raise ZooError(f"Cannot set '{key}': '{section}' is a value, not a section.")
    if "data" in sections and (last == "path" or (last in PLACES and last not in values)):
        for stale in PLACE_KEYS:
            values.pop(stale, None)
    values[last] = str(value) if isinstance(value, Path) else value


def _anchor_paths(values: dict[str, Any], folder: Path) -> None:
    for key, value in values.items():
        if isinstance(value, dict):
            _anchor_paths(value, folder)
        elif isinstance(value, str) and (key == "path" or (key == "parent" and value.startswith("."))):
            values[key] = str(folder / Path(value).expanduser())


def _fill(value: Any, language: str) -> Any:
    """Put the language's code in place of "{language}"."""
    if isinstance(value, dict):
        return {key: _fill(item, language) for key, item in value.items()}
    return value.replace("{language}", language) if isinstance(value, str) else value
