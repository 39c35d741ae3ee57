"""The table of families. Each is imported only when a model of its kind is used."""

import importlib
from typing import TYPE_CHECKING

from zoo.errors import ZooError, suggestion

if TYPE_CHECKING:
    from zoo.families.contract import Family

FAMILIES = {
    "language_model": "zoo.families.language_model",
    "word_vectors": "zoo.families.word_vectors",
    "classifier": "zoo.families.classifier",
    "reorder": "zoo.families.reorder",
    "coref": "zoo.families.coref",
}


def family(name: object) -> "Family":
    if not isinstance(name, str) or name not in FAMILIES:
        raise ZooError(f"This release of nlp-zoo has no family '{name}'. {suggestion(str(name), FAMILIES)}")
    found: Family = importlib.import_module(FAMILIES[name]).FAMILY
    return found
