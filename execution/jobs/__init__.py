"""Spreading a large batch's sandboxed spawns over *job processes*, each with its own GIL.

The client still orders the spawns, and lands their outputs: landings share a journal, the parent
directories that they make, and the news of a full disk. A job process does the rest of the pipeline
for a few jobs. Start at `client`; `process` is the other side, and `channel` what passes between.
"""
