"""CMake, Meson and GN, which write the files that Ninja or Make builds from.

`generator` says which one configured a directory, and `remedies` what to change in its terms.
"""
