"""Spawns and batches, sandbox backends, strategies, workers and remote execution."""
