"""Benchmarks of nidaug against peer implementations. Run them with `make bench`."""
