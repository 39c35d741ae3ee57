"""Taking a source's files out of zip archives."""

import shutil
import zipfile
import zlib
from collections.abc import Sequence
from fnmatch import fnmatchcase
from pathlib import Path, PurePosixPath

from zoo.data.opening import require_usual_growth
from zoo.errors import ZooError


def unpack(archives: Sequence[Path], pattern: str, folder: Path) -> None:
    """Copy the members that match `pattern` into `folder`. Only their last names are used, so none can leave it."""
    for number, path in enumerate(archives):
        try:
            with zipfile.ZipFile(path) as archive:
                members = [each for each in archive.infolist() if _wanted(each, pattern)]
                if not members:
                    raise ZooError(f"{path} has no member '{pattern}'. It holds: {', '.join(archive.namelist()[:20])}.")
                require_usual_growth(path, sum(member.file_size for member in members))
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
