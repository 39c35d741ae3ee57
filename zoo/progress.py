"""Progress goes to stderr, so that stdout holds only results."""

import os
import sys


def is_first_process() -> bool:
    """False only for the second and later of several processes that train together."""
    return os.environ.get("RANK", "0") == "0"


def report(message: str) -> None:
    if is_first_process():
        print(message, file=sys.stderr, flush=True)
