"""Training speed on a GPU, ours and fastai's at the same precision: python -m benchmarks.gpu

`python -m benchmarks.gpu cpu` only tries the script, with tiny sizes.
"""

import gc
import sys
import time
from typing import Any

import torch

from benchmarks.fastai_peer import STEPS, TINY, recipe
from zoo.nn.devices import choose_device, describe_device

REFERENCE = {"model.embedding_width": 400, "model.hidden_width": 1150, "model.layers": 3, "tokenizer.size": 60_002}
SETTINGS: dict[str, dict[str, Any]] = {
    "400/1150/3, 64 x 70": REFERENCE | {"training.batch_size": 64, "training.window": 70},
    "256/512/2, 128 x 32": {},
    "256/512/2, 512 x 48": {"training.batch_size": 512, "training.window": 48},
}
WARM_UP_STEPS, TIMED_STEPS = 30, 80


def measure(side: str, config: Any, device: str) -> str:
    step, on_gpu = STEPS[side](config, device), device == "cuda"
    synchronize = torch.cuda.synchronize if on_gpu else torch.cpu.synchronize
    if on_gpu:
        gc.collect()
        torch.cuda.reset_peak_memory_stats()
    for _ in range(WARM_UP_STEPS):
        step()
    synchronize()
    start = time.perf_counter()
    read = sum(step() for _ in range(TIMED_STEPS))
    synchronize()
    speed = f"{side} {read / (time.perf_counter() - start):,.0f} tokens/s"
    return f"{speed} in {torch.cuda.max_memory_allocated() / 1e9:.1f} GB" if on_gpu else speed


if __name__ == "__main__":
    kind = "cpu" if sys.argv[1:] == ["cpu"] else "cuda"
    print(describe_device(choose_device(kind)))
    for name, overrides in (SETTINGS if kind == "cuda" else {"tiny": TINY}).items():
        for precision in ("bfloat16", "float32"):
            results = (measure(side, recipe(precision, overrides), kind) for side in STEPS)
            print(f"{name}, {precision}: {', '.join(results)}", flush=True)
