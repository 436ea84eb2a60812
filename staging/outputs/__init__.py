"""From what a command wrote to the execroot: `collect` finds the outputs, and `landing` moves them.

The rest keeps a user's files safe meanwhile. The `ledger` knows which files spawnfs made,
`replaced` keeps the others, and the `journal` lets the next run undo what a killed one began.
"""
