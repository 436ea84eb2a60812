"""Bazel's execution logs: reading both formats, and turning them into a spawn file.

Start at `convert`. `json_log` and `compact_log` each read one format into the `Log` of `model`.
"""
