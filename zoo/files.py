"""Digests, the cache folder, and writes that are whole or absent."""

import hashlib
import json
import os
import platform
import re
import shutil
import stat
import sys
import time
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from zoo.errors import ZooError

PARTIAL = ".partial-"
ABANDONED_AFTER_SECONDS = 24 * 3600
# A thread that hashes beside a busy one waits for the interpreter's lock after each block, so the blocks are large.
DIGEST_BLOCK = 2**24


def file_digest(path: Path) -> str:
    """SHA-256 of a file, read in blocks."""
    digest, block = hashlib.sha256(), memoryview(bytearray(min(DIGEST_BLOCK, path.stat().st_size + 4096)))
    with path.open("rb", buffering=0) as stream:
        while size := stream.readinto(block):
            digest.update(block[:size])
    return digest.hexdigest()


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
def staged(target: Path, overwrite: bool = True) -> Iterator[Path]:
    """Yield a free path; the file or folder made there becomes `target` on success.

    A file that is replaced passes on its permissions. Without `overwrite`, one that appeared meanwhile is kept.
    """
    target = target.resolve()
    with scratch_folder(target.parent) as scratch:
        # The suffix stays, because writers choose their format by it.
        partial = scratch / f"new{target.suffix}"
        yield partial
        if partial.is_file():
            with partial.open("r+b") as stream:
                os.fsync(stream.fileno())
        if overwrite:
            _copy_permissions(target, partial)
            partial.replace(target)
            return
        try:
            _move_to_free_name(partial, target)
        except OSError as error:
            if not target.exists():
                raise
            raise ZooError(
                f"{target} already exists: something else wrote it meanwhile, and it was kept. Choose another name."
            ) from error


def _copy_permissions(old: Path, new: Path) -> None:
    if not (old.is_file() and new.is_file()):
        return
    status = old.stat()
    mode = stat.S_IMODE(status.st_mode)
    if sys.platform != "win32":
        try:
            os.chown(new, status.st_uid if os.geteuid() == 0 else -1, status.st_gid)
        except OSError:
            # What the old group could do must not pass to another group.
            if new.stat().st_gid != status.st_gid:
                mode &= ~stat.S_IRWXG
    # File systems without modes, such as FAT, refuse.
    with suppress(OSError):
        new.chmod(mode)


def _move_to_free_name(source: Path, target: Path) -> None:
    if source.is_dir():
        source.rename(target)
        return
    try:
        os.link(source, target)
    except OSError:
        # Without hard links, the name is taken by a file that only one writer can create.
        target.touch(exist_ok=False)
        try:
            source.replace(target)
        except OSError:
            target.unlink()
            raise


@contextmanager
def scratch_folder(parent: Path) -> Iterator[Path]:
    """Yield an empty, private folder hidden in `parent`. If the process is killed, the next one clears it."""
    from filelock import FileLock

    parent.mkdir(parents=True, exist_ok=True)
    clear_leftovers(parent)
    folder = parent / f"{PARTIAL}{_host()}{uuid.uuid4().hex[:12]}"
    # On Windows, files would keep a private folder's access list after they left it.
    folder.mkdir(mode=0o777 if sys.platform == "win32" else 0o700)
    lock = FileLock(folder / "lock", timeout=0)
    try:
        with suppress(OSError, NotImplementedError):
            lock.acquire()
        inner = folder / ("locked" if lock.is_locked else "unlocked")
        inner.mkdir()
        yield inner
    finally:
        lock.release()
        shutil.rmtree(folder, ignore_errors=True)


def contents(folder: Path) -> list[Path]:
    """What a folder holds, if it exists, apart from unfinished writes."""
    return sorted(path for path in folder.iterdir() if not path.name.startswith(PARTIAL)) if folder.is_dir() else []


def clear_leftovers(folder: Path) -> None:
    """Remove the unfinished writes in `folder` whose process is gone."""
    for path in folder.glob(f"{PARTIAL}*"):
        with suppress(OSError, NotImplementedError):
            if re.fullmatch(r"[0-9a-f]{12,}(\.\w+)?", path.name.removeprefix(PARTIAL)) and _is_abandoned(path):
                if path.is_dir():
                    shutil.rmtree(path)
                else:
                    path.unlink()


def _is_abandoned(path: Path) -> bool:
    """Raises an OSError while its writer holds the lock."""
    from filelock import FileLock

    if (path / "locked").is_dir():
        with FileLock(path / "lock", timeout=0):
            # A shared disk may not carry locks from one machine to another.
            if path.name.startswith(PARTIAL + _host()):
                return True
    written = [entry.lstat().st_mtime for entry in (path, *path.rglob("*")) if entry.name != "lock"]
    return time.time() - max(written) > ABANDONED_AFTER_SECONDS


def _host() -> str:
    return value_digest(platform.node())[:6]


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
