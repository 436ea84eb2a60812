"""How many Python processes share the work of a build, so that none of them holds it up."""

import os

JOBS_IN_A_PROCESS = 4
"""A daemon with cold caches is kept busy by about this many commands that load many files."""
MOST_PROCESSES = 16


def most_processes() -> int:
    return min(os.cpu_count() or 1, MOST_PROCESSES)


def processes_for(jobs: int) -> int:
    return min(-(-jobs // JOBS_IN_A_PROCESS), most_processes())
