"""Benchmarks, run by `./dev bench`."""
