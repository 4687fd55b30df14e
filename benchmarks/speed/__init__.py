"""Speed and memory of every feature, beside its peer: `python -m benchmarks.speed`."""
