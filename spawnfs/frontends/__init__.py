"""Other people's formats and protocols, turned into spawns, views or a build to check.

Each folder holds only what is particular to one tool, and none is needed by `spawnfs run`.
"""
