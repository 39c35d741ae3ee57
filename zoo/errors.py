"""The one exception that callers need to catch."""

import difflib
import importlib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from types import ModuleType

# The package is on no index, so its name would find nothing there, or a stranger's package.
INSTALL = "In your clone of the project, run: pip install"
UPGRADE = "In your clone of the project, run `git pull` and then `pip install .`"


class ZooError(Exception):
    """An expected failure. The message gives the cause and the remedy."""


@contextmanager
def expected_failures() -> Iterator[None]:
    """Turn what the system refuses, such as a full disk or a library that is not installed, into a ZooError."""
    try:
        yield
    except BrokenPipeError:
        raise
    except ModuleNotFoundError as error:
        if not (message := _missing_library(error.name or "")):
            raise
        raise ZooError(message) from error
    except OSError as error:
        place = f": {error.filename}" if error.filename else ""
        raise ZooError(f"{error.strerror or error}{place}. Put that right and run the command again.") from error


def _missing_library(module: str) -> str | None:
    from zoo.dependencies import provider_of

    library = module.partition(".")[0]
    if library == "gensim":
        return (
            "Word vectors need gensim, which is not installed: it has no build for Python 3.14 or later. "
            "Install zoo under Python 3.11 to 3.13 to use them."
        )
    if not (needed := provider_of(library)):
        return None
    everything = f"'.[{needed.extra}]'" if needed.extra else "."
    return (
        f"This needs {needed.name}, which is not installed. Add it with: pip install '{needed.requirement}' "
        f"(or add all that zoo needs, from your clone of the project: pip install {everything})"
    )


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
        raise ZooError(f"This needs {module}. {INSTALL} '.[{extra}]'") from error
