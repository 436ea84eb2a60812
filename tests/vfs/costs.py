"""Counting the requests that reach the daemon."""

import collections

from spawnfs import Batch


def cost(project, stager, spawn, sets=None, **options):
    """The filesystem requests that one run makes."""

    def counts():
        status = project.status() or {"requests": {}}
        return collections.Counter(status["requests"].get(stager, {}))

    before = counts()
    project.output(Batch([spawn], sets or {}), stager=stager, **options)
    return counts() - before
