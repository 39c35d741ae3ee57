"""What the recipe of every classifier has."""

from typing import Annotated, ClassVar, Literal, Self

from pydantic import Field, model_validator

from zoo.data.source import SplitSettings
from zoo.recipe import Evaluation, Recipe
from zoo.settings import Name, Settings, Share
from zoo.store.weights import Storage


class RowSplit(SplitSettings):
    validation: Annotated[float, Field(gt=0, lt=0.5)] = 0.12
    test: Annotated[float, Field(ge=0, lt=0.5)] = 0.15


class LabelEvaluation(Evaluation):
    """With the kind "groups", the headline is the mean AUC over the values of the source's first `groups` column."""

    kind: Literal["labels", "groups"] = "labels"


class ClassifierRecipe(Recipe):
    # Saved artifacts record their figures on this many rows, so it never changes for an architecture.
    quick_rows: ClassVar[int] = 200

    split: RowSplit = RowSplit()
    storage: Storage = "float16"
    evaluations: dict[Name, LabelEvaluation] = {}  # type: ignore[assignment]


class Projecting(Settings):
    """A score over `high` gives the teacher's `label`, and one under `low` its opposite."""

    label: str | None = None
    high: Share = 0.9
    low: Share = 0.2
    confidence: Share = 0.8

    @model_validator(mode="after")
    def _in_order(self) -> Self:
        if self.low > self.high:
            raise ValueError("'low' must not be above 'high'")
        return self
