"""The command that serves models over HTTP."""

from typing import Annotated

import typer

from zoo.cli.common import Device
from zoo.errors import import_extra
from zoo.progress import report

commands = typer.Typer()


@commands.command()
def serve(
    refs: Annotated[
        list[str] | None,
        typer.Argument(metavar="[REF]...", help="Names, folders or ONNX exports. With none, the whole catalogue."),
    ] = None,
    host: Annotated[str, typer.Option(help="Any address but loopback needs a key in ZOO_SERVE_KEY.")] = "127.0.0.1",
    port: Annotated[int, typer.Option(min=0, max=65535, help="0 takes any free port.")] = 8000,
    device: Device = None,
) -> None:
    """Serve models over HTTP: a page to try them, Hugging Face's inference format, and Perspective's."""
    for module in ("fastapi", "httptools", "uvicorn"):
        import_extra(module, "serve")
    from zoo.server.process import serve

    def announce(address: str) -> None:
        print(address, flush=True)
        report("Open that address in a browser to try the models. Ctrl+C stops the server.")

    serve(refs or [], host, port, device, announce)
