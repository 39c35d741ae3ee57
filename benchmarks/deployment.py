"""Serving exported toxicity-en from a new environment, made as docs/deploying.md says. Needs Linux."""

import http.client
import json
import os
import re
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from urllib.parse import urlsplit

from benchmarks.measuring import Result, run

ROOT = Path(__file__).parent.parent
MEGABYTES, SECONDS, STARTS, ROUNDS = 250, 1.5, 5, 200
# The second comment needs the language identifier, and the table of look-alike letters.
COMMENTS = {
    "an English comment": "Thanks for the answer, that was what I needed.",
    "a French comment": "Merci pour ta réponse, c'est exactement ce qu'il me fallait.",
}


def measure() -> Iterator[Result]:
    with tempfile.TemporaryDirectory() as scratch:
        environment, float32, int8 = (Path(scratch, name) for name in ("serving", "float32", "int8"))
        run("-m", "zoo", "export", "toxicity-en", "--format", "onnx", "--out", float32)
        run("-m", "zoo", "export", "toxicity-en", "--format", "onnx", "--out", int8, "--int8")
        install(environment, int8)
        yield Result("the environment on disk, MB", disk_megabytes(environment), MEGABYTES)
        yield Result("with the int8 export, MB", disk_megabytes(environment) + disk_megabytes(int8), MEGABYTES)
        for export in (int8, float32):
            for result in measure_server(environment, export):
                yield result._replace(name=f"{export.name}: {result.name}")


def install(environment: Path, export: Path) -> None:
    wheel = run(ROOT / "tools/wheel_without_weights.py", "--for-exports").output.strip()
    run("-m", "venv", "--without-pip", environment)
    pip = [sys.executable, "-m", "pip", "--python", environment, "install", "--quiet"]
    for arguments in (["--requirement", export / "requirements.txt"], ["--no-deps", wheel]):
        subprocess.run([*pip, *arguments], check=True, env=_environment(), cwd=environment)


def disk_megabytes(folder: Path) -> float:
    """In whole blocks, as `du` counts, with the compiled bytecode."""
    return sum(path.lstat().st_blocks for path in folder.rglob("*")) * 512 / 1e6


def measure_server(environment: Path, export: Path) -> Iterator[Result]:
    for name, comment in COMMENTS.items():
        seconds = []
        for _ in range(STARTS):
            start = time.perf_counter()
            with server(environment, export) as (_, connection):
                ask(connection, comment)
                seconds.append(time.perf_counter() - start)
        yield Result(f"from starting to the answer on {name}, median seconds", statistics.median(seconds), SECONDS)
    with server(environment, export) as (process, connection):
        for number in range(ROUNDS):
            for comment in COMMENTS.values():
                ask(connection, f"{comment} Nobody asked you, idiot{number}.", explain=number % 10 == 0)
        ask(connection, [f"{comment} " * 20 for comment in COMMENTS.values()] * 128)
        peak = re.findall(r"VmHWM:\s*(\d+)", Path(f"/proc/{process}/status").read_text())[0]
        yield Result("the server's peak resident memory, MB", int(peak) * 1024 / 1e6, MEGABYTES)


@contextmanager
def server(environment: Path, export: Path) -> Iterator[tuple[int, http.client.HTTPConnection]]:
    """Its process id, and a connection to it."""
    command = [environment / "bin/zoo", "serve", export, "--port", "0"]
    with subprocess.Popen(
        command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, text=True, env=_environment()
    ) as process:
        try:
            assert process.stdout is not None
            if not (address := process.stdout.readline().strip()):
                raise SystemExit(f"The server did not start: {command}")
            with closing(http.client.HTTPConnection(urlsplit(address).netloc)) as connection:
                yield process.pid, connection
        finally:
            process.terminate()


def ask(connection: http.client.HTTPConnection, inputs: str | list[str], explain: bool = False) -> None:
    body = json.dumps({"inputs": inputs, "parameters": {"explain": explain}})
    connection.request("POST", "/models/toxicity-en/run", body, {"Content-Type": "application/json"})
    reply = connection.getresponse()
    answer = reply.read()
    if reply.status != 200:
        raise SystemExit(f"The server answered {reply.status}: {answer.decode()}")


def _environment() -> dict[str, str]:
    """The new environment must not find the checkout, and its server must not ask for a key."""
    return {name: value for name, value in os.environ.items() if name not in ("PYTHONPATH", "ZOO_SERVE_KEY")}
