"""Turn a source into local files whose digest has been checked."""

import os
import shutil
import subprocess
from dataclasses import dataclass
from functools import partial
from pathlib import Path, PurePosixPath
from urllib.parse import urlsplit

from natsort import natsorted

from zoo.data.archives import unpack
from zoo.data.source import Source
from zoo.errors import ZooError
from zoo.files import cache_folder, cached, file_digest, value_digest
from zoo.progress import report

GIT_TIMEOUT_SECONDS = 3600
SYSTEM_FILES = {"thumbs.db", "desktop.ini", "__macosx"}


@dataclass(frozen=True)
class Fetched:
    """A source pinned to its digest (and Hub commit), with its files in natural order."""

    source: Source
    files: list[Path]


def fetch(source: Source) -> Fetched:
    """Find or download the files. A missing, empty or changed one is an error that names it."""
    if source.path is not None:
        root = Path(source.path).expanduser()
        if not root.exists():
            raise ZooError(f"The data {root} does not exist. Check the path.")
        files = _matching(root, source.files or "**/*") if root.is_dir() else [root]
    elif source.url is not None:
        root = _download(source)
        files = [root]
    elif source.github is not None:
        root = _mirrored(source.github, source.commit, source.files) or _clone(source)
        files = _matching(root, str(source.files))
    else:
        source, root, files = _from_hub(source)

    place = root / source.files if source.files and root.is_dir() else root
    if not files:
        raise ZooError(f"No file matches {place}. Check the path and the 'files' pattern.")
    if not any(path.stat().st_size for path in files):
        raise ZooError(f"The data {place} is empty.")
    digest = _digest(root, files)
    if source.sha256 not in (None, digest):
        raise ZooError(
            f"The data {place} has changed: its SHA-256 is {digest}, not {source.sha256}. "
            "Restore the original, or put the new digest in the recipe if the change is meant."
        )
    if source.member is not None:
        files = _matching(cached("members", [digest, source.member], partial(unpack, files, source.member)), "**/*")
    return Fetched(source.model_copy(update={"sha256": digest}), files)


def _digest(root: Path, files: list[Path]) -> str:
    if len(files) == 1:
        return file_digest(files[0])
    return value_digest({path.relative_to(root).as_posix(): file_digest(path) for path in files})


def _matching(root: Path, pattern: str) -> list[Path]:
    def is_data(path: Path) -> bool:
        parts = path.relative_to(root).parts
        return path.is_file() and not any(
            part.startswith((".", "~$")) or part.lower() in SYSTEM_FILES for part in parts
        )

    # Natural order puts page_2 before page_10.
    return natsorted(filter(is_data, root.glob(pattern)), key=lambda path: path.relative_to(root).parts)


def _mirrored(repository: str, commit: str | None, pattern: str | None) -> Path | None:
    mirror = os.environ.get("ZOO_DATA_MIRROR")
    if not mirror or not commit or not pattern:
        return None
    root = Path(mirror) / repository / commit
    return root if any(root.glob(pattern)) else None


def _download(source: Source) -> Path:
    import pooch

    name = PurePosixPath(urlsplit(str(source.url)).path).name or "data"
    folder = cache_folder("downloads") / str(source.sha256)[:32]
    try:
        return Path(pooch.retrieve(str(source.url), f"sha256:{source.sha256}", fname=name, path=folder))
    except ValueError as error:
        raise ZooError(f"The data at {source.url} has changed: its SHA-256 is not {source.sha256}.") from error
    except OSError as error:
        raise ZooError(f"Could not download {source.url}: {error}") from error


def _clone(source: Source) -> Path:
    """Fetch only the matching files of one commit: some data repositories hold gigabytes."""

    def build(folder: Path) -> None:
        report(f"Fetching {source.files} from github.com/{source.github}")
        for arguments in (
            ["init", "--quiet"],
            ["remote", "add", "origin", f"https://github.com/{source.github}"],
            ["sparse-checkout", "set", "--no-cone", f"/{source.files}"],
            ["fetch", "--quiet", "--depth=1", "--filter=blob:none", "origin", str(source.commit)],
            ["checkout", "--quiet", "FETCH_HEAD"],
        ):
            subprocess.run(
                # Line endings must stay as committed, and a link must not lead out of the folder.
                ["git", "-c", "core.autocrlf=false", "-c", "core.symlinks=false", "--git-dir=.git", *arguments],
                cwd=folder,
                env={**os.environ, "GIT_TERMINAL_PROMPT": "0"},
                check=True,
                capture_output=True,
                text=True,
                timeout=GIT_TIMEOUT_SECONDS,
            )
        shutil.rmtree(folder / ".git", ignore_errors=True)

    remedy = f"put the files under $ZOO_DATA_MIRROR/{source.github}/{source.commit}/"
    try:
        return cached("github", [source.github, source.commit, source.files], build)
    except FileNotFoundError as error:
        raise ZooError(f"Fetching {source.github} needs git. Install it, or {remedy}.") from error
    except subprocess.SubprocessError as error:
        cause = str(getattr(error, "stderr", None) or error).strip()
        raise ZooError(
            f"Could not fetch {source.files} of {source.github}: {cause}\nTry again, or {remedy}."
        ) from error


def _from_hub(source: Source) -> tuple[Source, Path, list[Path]]:
    from zoo.store import hub_cache, remote

    repository, pattern = str(source.hub), str(source.files)
    if root := _mirrored(repository, source.revision, pattern):
        return source, root, _matching(root, pattern)
    commit, files = remote.fetch_files(repository, source.revision or "main", [pattern], "dataset")
    root = hub_cache.snapshot(repository, commit, "dataset")
    return source.model_copy(update={"revision": commit}), root, natsorted(files, key=lambda path: path.parts)
