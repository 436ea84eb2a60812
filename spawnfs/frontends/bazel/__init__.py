"""`spawnfs bazel`. docs/bazel.md is the manual.

`client` hands its command line to the host process, and becomes Bazel with the one that comes back.
There `builds` keeps the endpoint, and works that line out from Bazel's `options` and `tags`.
"""
