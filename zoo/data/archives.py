"""Taking a source's files out of zip archives."""

import shutil
import zipfile
import zlib
from collections.abc import Sequence
from fnmatch import fnmatchcase
from pathlib import Path, PurePosixPath

from zoo.errors import ZooError

# Text shrinks about five times, so an archive far past this was made to fill a disk.
MAX_EXPANSION, ALWAYS_ALLOWED_BYTES = 200, 100_000_000


def unpack(archives: Sequence[Path], pattern: str, folder: Path) -> None:
    """Copy the members that match `pattern` into `folder`. Only their last names are used, so none can leave it."""
    for number, path in enumerate(archives):
        try:
            with zipfile.ZipFile(path) as archive:
                members = [each for each in archive.infolist() if _wanted(each, pattern)]
                if not members:
                    raise ZooError(f"{path} has no member '{pattern}'. It holds: {', '.join(archive.namelist()[:20])}.")
                size = sum(member.file_size for member in members)
                if size > max(ALWAYS_ALLOWED_BYTES, MAX_EXPANSION * path.stat().st_size):
                    raise ZooError(
                        f"{path} would grow over {MAX_EXPANSION} times. If you trust it, unpack it yourself."
                    )
                for index, member in enumerate(members):
                    target = folder / f"{number}-{index}" / _parts(member)[-1]
                    target.parent.mkdir()
                    with archive.open(member) as packed, target.open("wb") as unpacked:
                        shutil.copyfileobj(packed, unpacked)
        except (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError) as error:
            raise ZooError(f"Cannot take '{pattern}' out of {path}: {error}.") from error


def _parts(member: zipfile.ZipInfo) -> tuple[str, ...]:
    return PurePosixPath(member.filename.replace("\\", "/").replace(":", "_")).parts


def _wanted(member: zipfile.ZipInfo, pattern: str) -> bool:
    hidden = any(part.startswith(".") or part == "__MACOSX" for part in _parts(member))
    return bool(_parts(member)) and not (member.is_dir() or hidden) and fnmatchcase(member.filename, pattern)
