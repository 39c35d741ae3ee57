"""Digests, the cache folder, and writes that are whole or absent."""

import hashlib
import json
import os
import shutil
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from zoo.errors import ZooError


def file_digest(path: Path) -> str:
    """SHA-256 of a file, read in blocks."""
    with path.open("rb") as stream:
        return hashlib.file_digest(stream, "sha256").hexdigest()


def value_digest(value: object) -> str:
    """SHA-256 of anything that JSON can hold."""
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()


def last_name(path: Path) -> str:
    """The name that a path ends in, also when it is written as "." or ".."."""
    return path.name if path.name not in ("", "..") else path.resolve().name


def cache_folder(kind: str) -> Path:
    """The folder for one kind of thing that can be made again."""
    from platformdirs import user_cache_path

    return Path(os.environ.get("ZOO_CACHE") or user_cache_path("nlp-zoo")) / kind


@contextmanager
def staged(target: Path) -> Iterator[Path]:
    """Yield a free path beside `target`; the file or folder made there replaces `target` on success."""
    target = target.resolve()
    target.parent.mkdir(parents=True, exist_ok=True)
    # The suffix stays, because writers choose their format by it.
    partial = target.with_name(f".partial-{uuid.uuid4().hex[:12]}{target.suffix}")
    try:
        yield partial
        if partial.is_file():
            with partial.open("r+b") as stream:
                os.fsync(stream.fileno())
        partial.replace(target)
    finally:
        if partial.is_dir():
            shutil.rmtree(partial, ignore_errors=True)
        else:
            partial.unlink(missing_ok=True)


def write_text(target: Path, text: str) -> None:
    """Write UTF-8 with the same bytes on every system."""
    with staged(target) as partial:
        partial.write_bytes(text.encode())


def cached(kind: str, key: object, build: Callable[[Path], None]) -> Path:
    """Return the cache folder for `key`, calling `build` to fill it once however many processes ask."""
    from filelock import FileLock

    folder = cache_folder(kind) / value_digest(key)[:32]
    if not folder.is_dir():
        # Private, because prepared corpora are copies of the user's text.
        folder.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        with FileLock(folder.with_suffix(".lock")):
            if not folder.is_dir():
                with staged(folder) as partial:
                    partial.mkdir()
                    build(partial)
    return folder


def require_free(target: Path, overwrite: bool) -> None:
    """Refuse an output file that exists, unless the user asked to replace it."""
    if target.is_dir():
        raise ZooError(f"{target} is a folder. Give the name of a file to write.")
    if target.exists() and not overwrite:
        raise ZooError(f"{target} already exists. Choose another name, or pass --overwrite to replace it.")
