"""Run the speed and memory benchmarks, or those that are named: python -m benchmarks [NAME...]"""

import sys

from benchmarks import corpus, hub, loading

# The corpus goes first, while this process is small: a child inherits its parent's peak memory.
BENCHMARKS = {"corpus": corpus, "hub": hub, "loading": loading}

if unknown := set(sys.argv[1:]) - set(BENCHMARKS):
    sys.exit(f"There is no benchmark called {', '.join(unknown)}. Choose from: {', '.join(BENCHMARKS)}.")
missed = False
for benchmark in sys.argv[1:] or BENCHMARKS:
    for name, value, limit in BENCHMARKS[benchmark].measure():
        print(f"{name}: {value:.2f} (at most {limit:g}){' MISSED' * (value > limit)}", flush=True)
        missed |= value > limit
sys.exit(missed)
