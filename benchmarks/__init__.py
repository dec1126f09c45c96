"""Benchmarks, run from a clone. docs/benchmarks.md has the commands and the results."""
