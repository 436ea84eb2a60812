"""Bazel's execution logs: reading both formats, and turning them into a spawn file."""
