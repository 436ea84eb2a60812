"""Findings, once Bazel has ended. Start at `account`."""
