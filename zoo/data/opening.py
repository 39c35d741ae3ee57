"""Opening a user's file, compressed or not, as bytes or as text."""

import bz2
import gzip
import io
import json
import lzma
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

from zoo.errors import ZooError

DECOMPRESSORS: dict[str, Callable[..., Any]] = {".gz": gzip.open, ".bz2": bz2.open, ".xz": lzma.open}


def suffix(path: Path) -> str:
    """The ending that names the format: ".csv" for "Rows.CSV.gz"."""
    return (path.with_suffix("") if path.suffix.lower() in DECOMPRESSORS else path).suffix.lower()


@contextmanager
def open_bytes(path: Path) -> Iterator[IO[bytes]]:
    try:
        with DECOMPRESSORS.get(path.suffix.lower(), open)(path, "rb") as stream:
            yield stream
    except (OSError, EOFError, lzma.LZMAError, zlib.error) as error:
        raise ZooError(f"Cannot read {path}: {getattr(error, 'strerror', None) or error}.") from error


def read_lines(path: Path, encoding: str | None) -> Iterator[str]:
    """Yield lines with their endings. With no `encoding`, the file is Unicode: UTF-8, UTF-16 or UTF-32."""
    with open_bytes(path) as stream:
        unicode_form = json.detect_encoding(stream.read(4))
        stream.seek(0)
        try:
            for line in io.TextIOWrapper(stream, encoding or unicode_form, newline=""):
                if "\0" in line:
                    raise ZooError(f"{path} holds binary data, not text. Check its format and its encoding.")
                # Files that were joined end to end have a byte-order mark where each began.
                yield line.removeprefix("\ufeff")
        except UnicodeError as error:
            raise ZooError(
                f"{path} is not {encoding or unicode_form} text ({error}). Save it as UTF-8, or name its encoding "
                "with --encoding or a source's 'encoding' key: cp1252 is usual on Western European Windows."
            ) from error
