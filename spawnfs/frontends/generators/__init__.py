"""CMake, Meson and GN, which write the files that Ninja or Make builds from.

`generator` says which one configured a directory, `places` where in its files a person edits a
step, and `remedies` what to change there.

Each has a reader of its own language: `cmake_places`, `meson_places` and `gn_places`. The first
two list the `calls` that may have declared a step. CMake's are found by `cmake_walk`, which follows
the commands that `cmake_syntax` parses.
"""
