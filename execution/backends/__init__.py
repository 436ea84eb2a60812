"""Backends: each decides what a command can reach, besides its view.

One turns an invocation and a `policy` into a launcher's command. The `registry` names them all.
"""
