"""CMake, Meson and GN, which write the files that Ninja or Make builds from.

`generator` says which one configured a directory, `places` where in its files a person edits a
step, and `remedies` what to change there.

`cmake_places`, `meson_places` and `gn_places` do the finding. The first two choose among the
`calls` that may have declared a step. `cmake_syntax`, `cmake_walk` and `meson_syntax` list those.
"""
