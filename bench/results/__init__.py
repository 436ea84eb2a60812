"""What a run measured: the stored record, statistics on its samples, and the targets.

Nothing here runs or prints anything.
"""
