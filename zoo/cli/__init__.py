"""The `zoo` command: parse, call one workflow, print."""

import sys
from typing import Annotated

import typer

import zoo
from zoo.cli import making, sharing, using
from zoo.errors import ZooError, expected_failures

app = typer.Typer(add_completion=False, no_args_is_help=True, pretty_exceptions_enable=False, rich_markup_mode=None)
for commands in (using.commands, making.commands, sharing.commands):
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


def main() -> None:
    # Redirected output would otherwise be in the system's code page, which cannot hold most scripts.
    sys.stdout.reconfigure(encoding="utf-8", errors="backslashreplace")  # type: ignore[union-attr]
    try:
        with expected_failures():
            app()
    except ZooError as error:
        print(f"zoo: {error}", file=sys.stderr)
        sys.exit(1)
