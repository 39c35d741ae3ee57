"""Speed, memory and fine-tuning figures. docs/benchmarks.md has the latest results."""
