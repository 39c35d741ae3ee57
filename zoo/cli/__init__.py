"""The `zoo` command: parse, call one workflow, print."""

import io
import os
import sys
from typing import Annotated

import typer

import zoo
from zoo.cli import hub, inference, serve, train
from zoo.errors import ZooError, expected_failures
from zoo.texts import printable

app = typer.Typer(add_completion=False, no_args_is_help=True, pretty_exceptions_enable=False, rich_markup_mode=None)
for commands in (inference.commands, serve.commands, train.commands, hub.commands):
    app.add_typer(commands)


def _print_version(asked: bool) -> None:
    if asked:
        print(f"nlp-zoo {zoo.__version__}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Print the release and exit.")
    ] = False,
) -> None:
    """Small NLP models that anyone can load, check and retrain."""


class _ClosedOutput(io.StringIO):
    def write(self, text: str) -> int:
        if text:
            raise ZooError("Standard output is closed, so there is nowhere to print. Send it to a file.")
        return 0


def _flush() -> None:
    """Flush while a failure can still be reported, and so that Python does not try again as it exits."""
    try:
        sys.stdout.flush()
    except OSError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        raise


def main() -> None:
    if sys.stdout is None:
        sys.stdout = _ClosedOutput()
    else:
        # Redirected output would otherwise be in the system's code page, which cannot hold most scripts.
        sys.stdout.reconfigure(encoding="utf-8", errors="backslashreplace")  # type: ignore[union-attr]
    if sys.stderr is None:
        sys.stderr = io.StringIO()
    try:
        with expected_failures():
            try:
                app()
            finally:
                _flush()
    except BrokenPipeError:
        # The reader, such as `head`, has all that it wants.
        sys.exit(1)
    except ZooError as error:
        print(f"zoo: {printable(str(error))}", file=sys.stderr)
        sys.exit(1)
