"""The libraries that this package asks for, as its installed metadata has them."""

import importlib.metadata
import re
from typing import NamedTuple

# The modules whose library has another name.
LIBRARIES = {"markdown_it": "markdown-it-py", "sklearn": "scikit-learn", "yaml": "pyyaml"}


class Dependency(NamedTuple):
    """`requirement` is the name with its versions, as pip takes it."""

    name: str
    requirement: str
    extra: str | None


def dependencies() -> list[Dependency]:
    """There are none if the package runs from a checkout, without being installed."""
    try:
        lines = importlib.metadata.requires("nlp-zoo") or []
    except importlib.metadata.PackageNotFoundError:
        return []
    found = []
    for line in lines:
        requirement, _, marker = line.partition(";")
        extra = re.search(r"extra == ['\"](.+?)['\"]", marker)
        found.append(Dependency(re.split(r"[^\w.-]", line)[0], requirement.strip(), extra[1] if extra else None))
    return found


def provider_of(module: str) -> Dependency | None:
    name = LIBRARIES.get(module, module.replace("_", "-"))
    return next((each for each in dependencies() if each.name == name), None)
