"""`spawnfs ninja`: the user's Ninja runs the build, and `spawnfs.checking` judges what it did.

Only what is particular to Ninja and its generators belongs here. Start at `build`, which runs
Ninja, and calls `during_build` and `after_build`. `project` answers the check's questions, from the
`manifest` and Ninja's `logs`.
"""
