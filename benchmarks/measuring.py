"""What the benchmarks share."""

import json
import os
import subprocess
import sys
import time
from collections.abc import Iterable, Sequence
from typing import NamedTuple


class Result(NamedTuple):
    name: str
    value: float
    limit: float
    at_least: bool = False
    # For a limit that the docs say is not reached yet: the value that must still hold.
    held: float | None = None

    def misses(self, limit: float) -> bool:
        return self.value < limit if self.at_least else self.value > limit


class Cost(NamedTuple):
    seconds: float
    megabytes: float
    output: str


def show(results: Iterable[Result]) -> bool:
    """Print each result as it comes, and return whether any missed its limit."""
    missed = False
    for result in results:
        limit = f"at {'least' if result.at_least else 'most'} {result.limit:g}"
        fails = result.misses(result.limit if result.held is None else result.held)
        remark = " MISSED" if fails else f" NOT REACHED YET, and held to {result.held}" * result.misses(result.limit)
        print(f"{result.name}: {result.value:.2f} ({limit}){remark}", flush=True)
        missed |= fails
    return missed


def run(*arguments: object, **environment: object) -> Cost:
    """Run Python in a new process, and measure its time and peak memory."""
    start = time.perf_counter()
    with subprocess.Popen(
        [sys.executable, *map(str, arguments)],
        stdout=subprocess.PIPE,
        text=True,
        env=os.environ | {name: str(value) for name, value in environment.items()},
    ) as process:
        assert process.stdout is not None
        output = process.stdout.read()
        _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise SystemExit(f"The benchmark's process failed: {arguments}")
    peak_bytes = usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    return Cost(time.perf_counter() - start, peak_bytes / 1e6, output)


def least_seconds(*commands: Sequence[object], rounds: int = 5) -> list[float]:
    """The best time of each command's process. They take turns, so that a busy moment slows them alike."""
    times = [[run(*arguments).seconds for arguments in commands] for _ in range(rounds)]
    return list(map(min, zip(*times, strict=True)))


def isolated(*arguments: object, **environment: object) -> Cost:
    """A process starts with its parent's peak memory as its own, so a small one goes between."""
    between = "import json, sys; from benchmarks.measuring import run; print(json.dumps(run(*sys.argv[1:])))"
    return Cost(*json.loads(run("-c", between, *arguments, **environment).output))


def peak_megabytes(*arguments: object, **environment: object) -> float:
    return isolated(*arguments, **environment).megabytes


def load_seconds(reference: str, library: str, **environment: object) -> float:
    """The best of five first loads, each in a new process that has already imported `library`."""
    code = f"import time, {library}; start = time.perf_counter(); import zoo; zoo.load({reference!r}, 'cpu')"
    return min(float(run("-c", f"{code}; print(time.perf_counter() - start)", **environment).output) for _ in range(5))
