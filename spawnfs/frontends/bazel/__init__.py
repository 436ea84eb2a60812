"""`spawnfs bazel`. docs/bazel.md is the manual.

`client` hands its command line to the warm host, and becomes Bazel with the one that it gets back.
In the host, `builds` keeps the endpoint, and works that out: `options` reads Bazel's options as
Bazel will, `flags` adds ours, and `tags` finds the targets that ask something of their sandbox.

The client imports this file, so it is empty.
"""
