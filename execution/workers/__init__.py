"""Persistent workers, in Bazel's protocol. docs/workers.md is the manual.

The `worker` strategy sends each spawn to the host process. There `handler` leases an `instance`
from the `pool`, shows it the spawn's view, and asks it through its `pipes`.
"""
