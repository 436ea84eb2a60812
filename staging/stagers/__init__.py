"""One file for each stager, and the `registry` that names them.

`virtual` is the base of the two that ask the daemon for a view. The others build on `forests/`.
"""
