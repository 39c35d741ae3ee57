"""The part of a recipe that every family shares."""

from typing import Annotated, Any

from pydantic import Field

from zoo.data.source import Source
from zoo.settings import Name, Settings, Version

# These describe a model without making it, so they lie outside its identity.
DESCRIPTIVE_KEYS = {"card", "evaluations"}
Language = Annotated[str, Field(pattern=r"^[a-z]{2,8}(-[A-Za-z0-9]+)*$")]


class Prose(Settings):
    """The card's words. `example` is Python in which `model` is the loaded model."""

    summary: str = ""
    example: str = ""
    limits: list[str] = []


class Evaluation(Settings):
    """A test set. Without `data`, it is the test split of the model's own data."""

    kind: str
    title: str = ""
    data: Source | None = None


class Recipe(Settings):
    name: Name
    version: Version = "1.0.0"
    family: str
    language: Language | list[Language]
    license: Name = "other"
    seed: Annotated[int, Field(ge=0, lt=2**31)] = 0
    parent: str | None = None
    data: Annotated[dict[Name, Source], Field(min_length=1)]
    evaluations: dict[Name, Evaluation] = {}
    card: Prose = Prose()

    @property
    def languages(self) -> list[str]:
        return [self.language] if isinstance(self.language, str) else self.language

    def identity(self) -> dict[str, Any]:
        """Every resolved setting that makes the model."""
        return self.model_dump(exclude=DESCRIPTIVE_KEYS, exclude_none=True)
