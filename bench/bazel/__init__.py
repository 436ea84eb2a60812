"""Real Bazel, offline, and the benchmarks that drive it."""
