"""Persistent workers, in Bazel's protocol. docs/workers.md is the manual.

The `worker` strategy sends each spawn to the host process. There `handler` leases an `instance`
from the `pool`, shows it the spawn's view, and asks it through its `pipes`.

A sandboxed worker's view is made as new before each request. Its open files stay readable, but
under `fuse` a directory handle lasts for one request, except that of the view's root. The requests
in flight in a multiplex worker can reach each other's views.
"""
