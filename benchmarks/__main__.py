"""Run the speed and memory benchmarks, or those that are named: python -m benchmarks [NAME...]"""

import sys

from benchmarks import (
    coreference,
    corpus,
    deployment,
    hub,
    language_models,
    loading,
    moderation,
    peers,
    reordering,
    scaling,
    serving,
    toxicity,
)
from benchmarks.measuring import show

# The corpus goes first, while this process is small: a child inherits its parent's peak memory.
MODULES = (
    corpus,
    hub,
    loading,
    language_models,
    toxicity,
    moderation,
    serving,
    deployment,
    reordering,
    coreference,
    scaling,
    peers,
)
BENCHMARKS = {module.__name__.rpartition(".")[2]: module for module in MODULES}

if unknown := set(sys.argv[1:]) - set(BENCHMARKS):
    sys.exit(f"There is no benchmark called {', '.join(unknown)}. Choose from: {', '.join(BENCHMARKS)}.")
sys.exit(show(result for name in sys.argv[1:] or BENCHMARKS for result in BENCHMARKS[name].measure()))
