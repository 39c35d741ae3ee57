"""Run the speed and memory benchmarks, or those that are named: python -m benchmarks [NAME...]"""

import sys

from benchmarks import corpus, hub, loading, reordering, toxicity

# The corpus goes first, while this process is small: a child inherits its parent's peak memory.
BENCHMARKS = {"corpus": corpus, "hub": hub, "loading": loading, "toxicity": toxicity, "reordering": reordering}

if unknown := set(sys.argv[1:]) - set(BENCHMARKS):
    sys.exit(f"There is no benchmark called {', '.join(unknown)}. Choose from: {', '.join(BENCHMARKS)}.")
missed = False
for benchmark in sys.argv[1:] or BENCHMARKS:
    for result in BENCHMARKS[benchmark].measure():
        limit = f"at {'least' if result.at_least else 'most'} {result.limit:g}"
        print(f"{result.name}: {result.value:.2f} ({limit}){' MISSED' * result.missed}", flush=True)
        missed |= result.missed
sys.exit(missed)
