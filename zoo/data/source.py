"""How a recipe describes data: where it is, who made it and how to read it."""

import codecs
import re
from pathlib import Path, PurePosixPath
from typing import Annotated, Literal, Self
from urllib.parse import urlsplit

from pydantic import AfterValidator, Field, field_validator, model_validator

from zoo.files import last_name
from zoo.settings import Commit, Digest, Repository, Settings

Split = Literal["train", "validation", "test"]
Format = Literal["text", "csv", "tsv", "xlsx", "json", "parquet", "wikiextractor", "mediawiki", "vectors"]
SPLITS: tuple[Split, ...] = ("train", "validation", "test")


def _compiles(pattern: str) -> str:
    try:
        re.compile(pattern)
    except re.error as error:
        raise ValueError(f"not a regular expression ({error})") from error
    return pattern


Pattern = Annotated[str, AfterValidator(_compiles)]


class Replacement(Settings):
    pattern: Pattern
    by: str = ""


class Source(Settings):
    """One data set. docs/recipes.md describes each key."""

    path: str | None = None
    url: Annotated[str, Field(pattern=r"^https?://")] | None = None
    github: Repository | None = None
    commit: Commit | None = None
    hub: Repository | None = None
    revision: str | None = None
    files: str | None = None
    member: str | None = None
    sha256: Digest | None = None

    title: str | None = None
    makers: str = "not stated"
    license: str = "not stated"

    format: Format | None = None
    encoding: str | None = None
    header: list[str] | None = None
    columns: list[str] | None = None
    labels: list[str] | None = None
    label_file: str | None = None
    label_map: dict[str, str] | None = None
    groups: list[str] | None = None
    where: dict[str, Pattern] | None = None
    sample: Annotated[int, Field(gt=0)] | None = None
    parallel: Annotated[list[str], Field(min_length=2, max_length=2)] | None = None
    document: Literal["paragraph", "file", "folder"] | None = None
    max_documents: Annotated[int, Field(gt=0)] | None = None

    unescape_html: bool = False
    drop_lines: list[Pattern] = []
    unwrap: bool = False
    replace: list[Replacement] = []
    require: list[Pattern] = []
    keep_blank: bool = False
    keep_languages: list[str] = []

    split: Split | None = None
    weight: Annotated[float, Field(gt=0)] = 1.0
    validation_weight: Annotated[float, Field(gt=0)] = 1.0

    @field_validator("encoding")
    @classmethod
    def _known_encoding(cls, encoding: str | None) -> str | None:
        try:
            return encoding and codecs.lookup(encoding).name
        except LookupError as error:
            raise ValueError(f"'{encoding}' is not an encoding") from error

    @field_validator("files")
    @classmethod
    def _stays_inside(cls, files: str | None) -> str | None:
        if files is not None and (not files or re.search(r"^/|[\\:]", files) or ".." in PurePosixPath(files).parts):
            raise ValueError("give a pattern relative to the source, such as 'data/*.txt'")
        return files

    @model_validator(mode="after")
    def _one_place(self) -> Self:
        needs = {"path": [], "url": ["sha256"], "github": ["commit", "files", "sha256"], "hub": ["files"]}
        places = [place for place in needs if getattr(self, place) is not None]
        if len(places) != 1:
            raise ValueError("give exactly one of 'path', 'url', 'github' and 'hub'")
        if missing := [key for key in needs[places[0]] if getattr(self, key) is None]:
            raise ValueError(f"a '{places[0]}' source also needs {', '.join(map(repr, missing))}")
        return self

    def portable(self) -> Self:
        """The source as an artifact records it: a local path cut to its name, an address to its public part."""
        if self.path is not None:
            return self.model_copy(update={"path": last_name(Path(self.path).expanduser())})
        if self.url is not None:
            # A password or a signed query string is a secret.
            parts = urlsplit(self.url)
            public = parts._replace(netloc=parts.netloc.rpartition("@")[2], query="", fragment="")
            return self.model_copy(update={"url": public.geturl()})
        return self

    def reading(self) -> dict[str, object]:
        """The settings that decide which text comes out, for cache keys."""
        place = {"path", "url", "github", "commit", "hub", "revision", "files"}
        credit = {"title", "makers", "license"}
        use = {"labels", "label_file", "label_map", "groups", "weight", "validation_weight"}
        return self.model_dump(exclude=place | credit | use, exclude_none=True)


class SplitSettings(Settings):
    validation: Annotated[float, Field(gt=0, lt=0.5)] = 0.02
    test: Annotated[float, Field(ge=0, lt=0.5)] = 0.02
    deduplicate: bool = True
    seed: Annotated[int, Field(ge=0)] = 0
