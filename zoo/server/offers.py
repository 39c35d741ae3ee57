"""The models on offer. A request can name only these, and never starts a download."""

import asyncio
import gc
import threading
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from functools import cached_property
from http import HTTPStatus
from pathlib import Path
from typing import Any, Literal

from starlette.requests import Request

from zoo.artifacts import catalogue
from zoo.artifacts.artifact import Artifact, check_folder, matches
from zoo.artifacts.catalogue import Entry, ModelInfo
from zoo.artifacts.manifest import MANIFEST, RESULTS, ExternalFile, Manifest, read_json, read_manifest
from zoo.artifacts.results import Results
from zoo.errors import ZooError, expected_failures, suggestion
from zoo.families import family_of
from zoo.hub import cache
from zoo.progress import report
from zoo.server import limits
from zoo.server.batcher import Batcher, Job
from zoo.server.replies import Refused
from zoo.settings import parse
from zoo.workflows.runnable import Runnable, open_reference

# Loading imports libraries and changes their global settings, which is not safe in two threads at once.
_LOADING = threading.Lock()


class Offer(ABC):
    """A model that loads on first use, with a queue and a thread of its own."""

    source: Literal["catalogue", "given", "export"]

    def __init__(self, info: ModelInfo, manifest: Manifest, device: str | None) -> None:
        self.name, self.info, self.manifest, self._device = info.name, info, manifest, device
        self.hub_task = manifest.model_type.hub_task
        self.model: object = None
        # A language model gains nothing from a batch, and it may compare the texts of one request with each other.
        generates = self.hub_task == "text-generation"
        self._batcher = Batcher(self._loaded, limits.GENERATION_QUEUE if generates else limits.QUEUE, not generates)

    @abstractmethod
    def open(self) -> Runnable:
        """Check the model's files, without any download."""

    @abstractmethod
    def card_file(self, name: str) -> Path | None:
        """One of the manifest's `DESCRIPTIVE_FILES`, if the model has it."""

    @cached_property
    def summary(self) -> str:
        path = self.card_file(RESULTS)
        return parse(Results, read_json(path), f"{path} is damaged").card.summary.strip() if path else ""

    def unavailable(self) -> str | None:
        """Why the model cannot answer now, and the remedy."""
        return None

    def load(self) -> None:
        with expected_failures():
            runnable = self.open()
            with _LOADING:
                self.family = family_of(self.manifest.model_type)
                self.model = runnable.load(self._device)
        # Each full collection would otherwise stop all requests, to walk the many objects that torch is made of.
        gc.freeze()
        report(f"Loaded {self.name}@{self.info.version}")

    def ask(
        self, request: Request, work: Callable[..., Any], texts: list[str], /, **options: Any
    ) -> asyncio.Future[list[Any]]:
        """Queue `work(model, texts, **options)`, which gives a result for each text."""
        if reason := self.unavailable():
            raise Refused(reason, HTTPStatus.SERVICE_UNAVAILABLE)
        return self._batcher.submit(Job(work, options), texts, request.is_disconnected)

    def _loaded(self) -> object:
        if self.model is None:
            try:
                self.load()
            except ZooError as error:
                raise Refused(f"The server cannot load {self.name}. {error}", HTTPStatus.SERVICE_UNAVAILABLE) from error
        return self.model


class GivenOffer(Offer):
    """A model that the command line names. Its files are fetched as the server starts."""

    def __init__(self, reference: str, device: str | None) -> None:
        self._runnable = open_reference(reference)
        super().__init__(self._runnable.info(), self._runnable.manifest, device)
        if isinstance(self._runnable.source, Artifact):
            self.source = "catalogue" if reference.partition("@")[0] in catalogue.newest() else "given"
        else:
            self.source = "export"

    def open(self) -> Runnable:
        return self._runnable

    def card_file(self, name: str) -> Path | None:
        return self._runnable.card_file(name)


class CatalogueOffer(Offer):
    """A model of the catalogue, from what is on this machine."""

    source = "catalogue"

    def __init__(self, entry: Entry, folder: Path, device: str | None) -> None:
        super().__init__(entry.info, read_manifest(folder / MANIFEST), device)
        self._folder, self._digest = folder, entry.digest

    def open(self) -> Runnable:
        return Runnable(check_folder(self._folder, self._digest, self._cached))

    def card_file(self, name: str) -> Path | None:
        return path if (path := self._folder / name).is_file() else None

    def unavailable(self) -> str | None:
        if self.model is not None or all(_cache_path(file).is_file() for file in self.manifest.external.values()):
            return None
        return (
            f"{self.name} needs {self.info.size / 1e6:,.0f} MB from the Hugging Face Hub, and a request starts no "
            f"download. {self._remedy}"
        )

    @property
    def _remedy(self) -> str:
        return f"On the server, run: zoo download {self.name}"

    def _cached(self, file: ExternalFile) -> Path:
        if not matches(path := _cache_path(file), file):
            raise ZooError(f"Its cached copy of {file.path} is damaged. {self._remedy}")
        return path


def _cache_path(file: ExternalFile) -> Path:
    return cache.snapshot(file.repository, file.commit) / file.path


def given_offers(references: Sequence[str], device: str | None) -> dict[str, Offer]:
    """The models that `references` name, loaded, in that order."""
    offers: dict[str, Offer] = {}
    for reference in dict.fromkeys(references):
        offer = GivenOffer(reference, device)
        if offers.setdefault(offer.name, offer) is not offer:
            raise ZooError(
                f"{reference} is a second model called {offer.name}, and a request picks a model by its name. "
                "Serve it on another port."
            )
    for each in offers.values():
        each.load()
    return offers


def catalogue_offers(device: str | None) -> dict[str, Offer]:
    """The catalogue's models that the package bundles, or that were downloaded before."""
    offers: dict[str, Offer] = {}
    for name, entry in catalogue.newest().items():
        folder = catalogue.bundled_folder(entry)
        if folder is None and entry.repository and entry.commit:
            folder = cache.snapshot(entry.repository, entry.commit)
        if folder and (folder / MANIFEST).is_file():
            offers[name] = CatalogueOffer(entry, folder, device)
    if not offers:
        raise ZooError("This package holds no models. Name those to serve, such as an export: zoo serve FOLDER")
    return offers


def offered(request: Request) -> dict[str, Offer]:
    offers: dict[str, Offer] = request.app.state.offers
    return offers


def find(request: Request, name: str) -> Offer:
    offers = offered(request)
    if name in offers:
        return offers[name]
    if name in catalogue.newest():
        remedy = f"To offer it, start the server with: zoo serve {name}"
    else:
        remedy = suggestion(name, offers)
    raise Refused(f"This server offers no model of that name. {remedy}", HTTPStatus.NOT_FOUND)
