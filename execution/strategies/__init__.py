"""Strategies: each decides where a spawn runs, as in a sandbox or on a server.

`strategy` is the interface. `selection` names them all, and chooses one for each spawn.
"""
