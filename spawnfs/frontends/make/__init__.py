"""`spawnfs make`: the user's GNU Make runs the build, and `spawnfs.checking` judges what it did.

Only Make's graph and advice belong here. Start at `build`, which runs Make and calls `after_build`.
`runs` reads what each Make of the build has reported, `outline` joins their `rules` into one order,
and `graph` makes `steps` of them. `project` answers the check's questions.
"""
