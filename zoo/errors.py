"""The one exception that callers need to catch."""

import difflib
import importlib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from types import ModuleType


class ZooError(Exception):
    """An expected failure. The message gives the cause and the remedy."""


@contextmanager
def expected_failures() -> Iterator[None]:
    """Turn what the system refuses, such as a full disk or a read-only folder, into a ZooError."""
    try:
        yield
    except BrokenPipeError:
        raise
    except OSError as error:
        place = f": {error.filename}" if error.filename else ""
        raise ZooError(f"{error.strerror or error}{place}. Put that right and run the command again.") from error


def suggestion(name: str, known: Iterable[str]) -> str:
    """Return a sentence that points from a mistyped name to the nearest known one."""
    choices = sorted(set(known))
    nearest = difflib.get_close_matches(name.lower(), choices, n=1, cutoff=0.5)
    return f"Did you mean '{nearest[0]}'?" if nearest else f"Choose from: {', '.join(choices)}."


def import_extra(module: str, extra: str) -> ModuleType:
    """Import an optional dependency, or say how to install it."""
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise ZooError(f"This needs {module}. Install it with: pip install 'nlp-zoo[{extra}]'") from error
