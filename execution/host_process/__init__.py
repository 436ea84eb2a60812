"""Talking to the host process, which does the work that must outlast a run.

That process, `spawnfs/host_process.py`, keeps workers and runs a farm's or Bazel's actions. Each
request has a connection of its own, and closing that cancels it. Every runner imports this file.
"""
