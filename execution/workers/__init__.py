"""Persistent workers, in Bazel's protocol.

A run's `worker` strategy hands each spawn to the *host*, one process for each home that lives as
long as the daemon. The host owns the pool, and each worker's process and views.
"""
