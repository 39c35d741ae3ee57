"""`zoo serve toxicity-en` under load: requests a second, latency, and memory over 100,000 requests.

Each request has one real comment, of about 400 characters, or one line of chat. The server and this load generator
share two cores, where the system lets us choose.
To measure an export, or fewer requests: python -m benchmarks.serving [REF [REQUESTS]]
"""

import asyncio
import itertools
import json
import os
import re
import statistics
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple
from urllib.parse import urlsplit

import psutil

from benchmarks.measuring import Result, show
from benchmarks.toxicity import texts

MODEL, COMMENTS, REQUESTS, CONNECTIONS, CORES = "toxicity-en", 5000, 100_000, 32, 2
LEAST_RATE, MOST_MILLISECONDS, MOST_GROWTH = 500, 100, 20
CONTENT_LENGTH = re.compile(rb"content-length: (\d+)", re.IGNORECASE)


class Load(NamedTuple):
    rate: float
    p99_milliseconds: float


async def send(port: int, requests: list[bytes], count: int) -> Load:
    """Each connection sends its next request as soon as it has the last one's answer."""
    remaining, latencies = itertools.islice(itertools.cycle(requests), count), []

    async def client() -> None:
        reader, writer = await asyncio.open_connection("127.0.0.1", port)
        for request in remaining:
            start = time.perf_counter()
            writer.write(request)
            head = await reader.readuntil(b"\r\n\r\n")
            body = await reader.readexactly(int(CONTENT_LENGTH.findall(head)[0]))
            latencies.append(time.perf_counter() - start)
            # Perspective's answer to the few comments in other languages is an error.
            if not head.startswith(b"HTTP/1.1 200") and b'"LANGUAGE_' not in body:
                raise SystemExit(f"The server refused a request: {body.decode()}")
        writer.close()

    start = time.perf_counter()
    await asyncio.gather(*(client() for _ in range(CONNECTIONS)))
    return Load(count / (time.perf_counter() - start), 1000 * statistics.quantiles(latencies, n=100)[-1])


def post(path: str, content: object) -> bytes:
    body = json.dumps(content).encode()
    head = f"POST {path} HTTP/1.1\r\nHost: localhost\r\nContent-Type: application/json\r\nContent-Length: {len(body)}"
    return f"{head}\r\n\r\n".encode() + body


@contextmanager
def server(reference: str) -> Iterator[tuple[psutil.Process, int]]:
    own = psutil.Process()
    # macOS cannot pin a process to cores.
    cores = own.cpu_affinity() if hasattr(own, "cpu_affinity") else []
    if cores:
        own.cpu_affinity(cores[:CORES])
    command = [sys.executable, "-m", "zoo", "serve", reference, "--port", "0", "--device", "cpu"]
    environment = os.environ | {"ZOO_SERVE_KEY": "", "OMP_NUM_THREADS": "1"}
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True, env=environment) as process:
        try:
            assert process.stdout is not None
            if not (port := urlsplit(process.stdout.readline().strip()).port):
                raise SystemExit("The server did not start.")
            yield psutil.Process(process.pid), port
        finally:
            process.terminate()
            if cores:
                own.cpu_affinity(cores)


def measure(reference: str = MODEL, count: int = REQUESTS) -> Iterator[Result]:
    comments, lines = texts("jigsaw_test", COMMENTS), texts("irc_test", COMMENTS)
    wanted = {"requestedAttributes": {"TOXICITY": {}}}
    formats = {
        "Jigsaw comments": (count, [post(f"/models/{MODEL}", {"inputs": text}) for text in comments]),
        "chat lines": (count // 10, [post(f"/models/{MODEL}", {"inputs": text}) for text in lines]),
        "chat lines in Perspective's format, detecting the language": (
            count // 10,
            [post("/v1alpha1/comments:analyze", {"comment": {"text": text}, **wanted}) for text in lines],
        ),
    }
    with server(reference) as (process, port):
        for name, (number, requests) in formats.items():
            # Caches fill and the language identifier loads.
            asyncio.run(send(port, requests, min(number, COMMENTS)))
            memory, seconds = process.memory_info().rss, sum(process.cpu_times()[:2])
            load = asyncio.run(send(port, requests, number))
            cost = 1000 * (sum(process.cpu_times()[:2]) - seconds) / number
            yield Result(
                f"{name}: requests a second, at {cost:.2f} ms of the server's CPU", load.rate, LEAST_RATE, True
            )
            yield Result(f"{name}: p99 latency in ms", load.p99_milliseconds, MOST_MILLISECONDS)
            growth = (process.memory_info().rss - memory) / 1e6
            yield Result(f"{name}: MB added to {memory / 1e6:.0f} by {number:,} requests", growth, MOST_GROWTH)


if __name__ == "__main__":
    sys.exit(show(measure(*sys.argv[1:2], *map(int, sys.argv[2:3]))))
