"""What the recipe of every classifier has."""

from typing import Annotated, ClassVar, Literal

from pydantic import Field

from zoo.data.source import SplitSettings
from zoo.recipe import Evaluation, Recipe
from zoo.settings import Name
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
