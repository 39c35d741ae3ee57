"""Loading from a loopback Hub: the cost of a warm load, and memory against file size."""

import tempfile
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path

import zoo
from benchmarks.loading import LIBRARIES
from benchmarks.measuring import Result, load_seconds, peak_megabytes, run
from tests.loopback_hub import Hub

DOWNLOAD = "import sys; from zoo.hub.download import fetch_files; fetch_files(sys.argv[1], 'main', ['*'], 'model')"


def measure() -> Iterator[Result]:
    with closing(Hub()) as hub, tempfile.TemporaryDirectory() as home:
        settings = {"HF_ENDPOINT": hub.url, "HF_HOME": home, "HF_HUB_CACHE": Path(home, "hub"), "HF_TOKEN": "hf_none"}
        settings |= {"HF_HUB_DISABLE_XET": 1, "HF_HUB_DISABLE_TELEMETRY": 1, "HF_HUB_DISABLE_PROGRESS_BARS": 1}
        for name, library in LIBRARIES.items():
            run("-m", "zoo", "publish", name, f"team/{name}", **settings)
            warm = load_seconds(f"team/{name}@{zoo.info(name).version}", library, **settings)
            yield Result(f"warm Hub load of {name}, seconds over bundled", warm - load_seconds(name, library), 0.1)

        peaks = []
        for megabytes in (50, 500):
            hub.add(f"team/file-{megabytes}", {"weights.safetensors": bytes(megabytes * 10**6)})
            peaks.append(peak_megabytes("-c", DOWNLOAD, f"team/file-{megabytes}", **settings))
        yield Result("downloading and hashing 500 MB, peak memory over that of 50 MB", peaks[1] / peaks[0], 1.2)
