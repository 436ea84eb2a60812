"""`spawnfs bazel`. docs/bazel.md is the manual.

`client` only runs the Bazel commands that the host process asks for. There `builds` leads: it has
Bazel make a `survey`, puts a `stand_in` where Bazel's sandbox was, and ends with an `account`.
"""
