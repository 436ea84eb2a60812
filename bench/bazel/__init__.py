"""A real Bazel that needs no network, for the benchmarks and for the tests."""
