"""Checked downloads from the Hub: artifacts, external files, and the files of data sets and encoders."""

import re
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

from zoo.artifacts.artifact import Artifact, check_folder, matches
from zoo.artifacts.manifest import DESCRIPTIVE_FILES, HUB_CONFIG, MANIFEST, MAX_JSON_BYTES, ExternalFile, read_manifest
from zoo.errors import ZooError
from zoo.files import file_digest, value_digest
from zoo.hub import cache
from zoo.hub.cache import CHECKSUM, COMMIT, Complete, Missing, Unreachable
from zoo.progress import report

VERSION = re.compile(r"\d+\.\d+\.\d+")
LARGE_FILE = 50 * 10**6
Meanwhile = Callable[[], object] | None


def open_folder(folder: Path, pinned_digest: str | None = None, meanwhile: Meanwhile = None) -> Artifact:
    """A folder's checked artifact, with any external files from the Hub. `meanwhile` runs as a large one is checked."""
    return check_folder(folder, pinned_digest, partial(fetch_external, meanwhile=meanwhile))


def fetch_artifact(repository: str, revision: str, pinned_digest: str | None = None) -> Artifact:
    """A commit or a version never changes, so once cached it needs no request. Anything else is asked for anew."""
    pinned = COMMIT.fullmatch(revision) or VERSION.fullmatch(revision)
    if pinned and (artifact := _cached(repository, revision, pinned_digest)):
        return artifact
    try:
        return _download_artifact(repository, revision, pinned_digest)
    except Unreachable as error:
        if pinned or not (artifact := _cached(repository, revision, pinned_digest)):
            raise
        report(f"{error} Using version {artifact.manifest.version} from the cache.")
        return artifact


def fetch_external(file: ExternalFile, meanwhile: Meanwhile = None) -> Path:
    def is_sound(path: Path) -> bool:
        if meanwhile is None or file.size < LARGE_FILE:
            return matches(path, file)
        with ThreadPoolExecutor(1) as pool:
            checking = pool.submit(matches, path, file)
            meanwhile()
            return checking.result()

    return _checked(file.repository, file.commit, file.path, is_sound)


def fetch_files(repository: str, revision: str, patterns: Sequence[str], kind: str) -> tuple[str, list[Path]]:
    """The commit that `revision` stands for, and its files that match one of `patterns`."""
    known = list_files(repository, revision, patterns, kind, download=True)
    return known.commit, [cache.snapshot(repository, known.commit, kind) / name for name in known.digests]


def list_files(repository: str, revision: str, patterns: Sequence[str], kind: str, *, download: bool) -> Complete:
    """The SHA-256 of each matching file. Without `download`, one is fetched only if the Hub does not know it."""
    selection = value_digest(list(patterns))[:16]
    known = cache.recall(repository, f"{revision}-{selection}", kind)
    if known and download and not cache.intact(cache.snapshot(repository, known.commit, kind), known.digests):
        known = None
    if not (known and COMMIT.fullmatch(revision)):
        try:
            known = _ask_for_files(repository, revision, patterns, kind, download)
        except Unreachable as error:
            if not known:
                raise
            report(f"{error} Using commit {known.commit[:7]} from the cache.")
        for name in (revision, known.commit):
            cache.remember(repository, f"{name}-{selection}", known, kind)
    return known


def fetch_listed(repository: str, listed: Complete, name: str, kind: str) -> Path:
    """One of the files that `list_files` named."""
    return _checked(repository, listed.commit, name, lambda path: file_digest(path) == listed.digests[name], kind)


def _cached(repository: str, revision: str, pinned_digest: str | None) -> Artifact | None:
    if known := cache.recall(repository, revision):
        folder = cache.snapshot(repository, known.commit)
        if cache.intact(folder, known.digests):
            with suppress(ZooError):
                return open_folder(folder, pinned_digest)
    return None


def _download_artifact(repository: str, revision: str, pinned_digest: str | None) -> Artifact:
    from zoo.hub import client

    try:
        head = client.metadata(repository, revision, MANIFEST)
    except Missing as error:
        raise ZooError(f"{repository}@{revision} is not a zoo artifact: it has no {MANIFEST}.") from error
    commit = head.commit_hash or ""
    if not COMMIT.fullmatch(commit):
        raise Unreachable(f"The answer for {repository} did not come from a Hub. Check HF_ENDPOINT and any proxy.")

    if not (artifact := _cached(repository, commit, pinned_digest)):
        path = _unlisted(repository, commit, MANIFEST)
        if pinned_digest not in (None, file_digest(path)):
            raise ZooError(
                f"The manifest of {repository}@{commit} is not the one that the catalogue pins. It was not loaded."
            )
        for name, expected in read_manifest(path).files.items():
            _checked(repository, commit, name, partial(matches, expected=expected))
        digests = {MANIFEST: file_digest(path)}
        for name in DESCRIPTIVE_FILES:
            with suppress(Missing):
                digests[name] = file_digest(_unlisted(repository, commit, name))
        artifact = open_folder(path.parent, pinned_digest)
        cache.remember(repository, commit, Complete(commit, digests))
        with suppress(ZooError):
            client.metadata(repository, commit, HUB_CONFIG, retry=False)

    version = artifact.manifest.version
    if VERSION.fullmatch(revision) and revision != version:
        raise ZooError(f"The tag {revision} of {repository} holds version {version}. It was not loaded.")
    if complete := cache.recall(repository, commit):
        cache.remember(repository, revision, complete)
        # However it was asked for, it should load by its version from now on, if the tag really is this model.
        if not cache.recall(repository, version):
            with suppress(ZooError):
                if client.metadata(repository, version, MANIFEST).etag == head.etag:
                    cache.remember(repository, version, complete)
    return artifact


def _unlisted(repository: str, commit: str, name: str) -> Path:
    """A small file that no manifest lists, checked against the Hub's own checksum."""
    from zoo.hub import client

    head = client.metadata(repository, commit, name)
    if (head.size or 0) > MAX_JSON_BYTES:
        raise ZooError(f"{repository} is not a zoo artifact: its {name} is larger than {MAX_JSON_BYTES // 2**20} MB.")
    # A mirror may send a tag of its own, which says nothing about the content.
    unknown = not CHECKSUM.fullmatch(head.etag or "")
    return _checked(repository, commit, name, lambda path: unknown or cache.has_checksum(path, head.etag))


def _ask_for_files(repository: str, revision: str, patterns: Sequence[str], kind: str, download: bool) -> Complete:
    from zoo.globs import select
    from zoo.hub import client

    found = client.listing(repository, revision, kind)

    def stated_digest(file: Any) -> str | None:
        if file.lfs:
            return str(file.lfs.sha256)
        tag = client.metadata(repository, found.sha, file.rfilename, kind).etag or ""
        # In a SHA-256 repository, a small file's blob id looks like a digest and is none.
        is_digest = len(tag) == 64 and CHECKSUM.fullmatch(tag) and tag != file.blob_id
        return tag if is_digest and (file.blob_id or len(found.sha) == 40) else None

    def digest(file: Any) -> str:
        def is_sound(path: Path) -> bool:
            return client.is_copy(path, repository, found.sha, file, kind) or not (file.blob_id or stated_digest(file))

        stated = None if download else stated_digest(file)
        return stated or file_digest(_checked(repository, found.sha, file.rfilename, is_sound, kind))

    listed = {file.rfilename: file for file in found.siblings if not file.rfilename.startswith("/")}
    digests = {name: digest(listed[name]) for name in select(listed, patterns)}
    if not digests:
        raise ZooError(f"No file of {repository}@{revision} on the Hub matches {', '.join(patterns)}.")
    return Complete(found.sha, digests)


def _checked(repository: str, commit: str, name: str, is_sound: Callable[[Path], bool], kind: str = "model") -> Path:
    """The cached file if it is sound. The client checks only length, so a damaged one is fetched again, once."""
    path = cache.snapshot(repository, commit, kind) / name
    if not path.is_file():
        from zoo.hub import client

        path = client.download(repository, commit, name, kind=kind)
    if is_sound(path):
        return path
    from zoo.hub import client

    report(f"{name} of {repository} is damaged; fetching it again")
    path = client.download(repository, commit, name, kind=kind, again=True)
    if not is_sound(path):
        cache.discard(path)
        raise ZooError(
            f"{name} of {repository} is damaged: twice its digest was wrong. Try later, or tell its publisher."
        )
    return path
