"""Persistent workers, in Bazel's protocol.

A run's `worker` strategy hands each spawn to the host, as a `job`. There `jobs` does it. The host
owns the pool, and each worker's process and views.
"""
