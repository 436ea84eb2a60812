"""Checking a build: which of its steps' accesses are faults of its build files.

A *step* is one command of a build, and a *finding* is one fault. Nothing here knows a build tool:
each supplies a `Project`, with its graph, its own files and its advice.

Start at `check`. `intake` makes a record of each step, `evidence` adds what replays show, `judge`
finds the faults, and `reports` words them.
"""
