"""The side-by-side speed benchmark: `python -m benchmarks.speed --help`."""
