"""Waiting for descriptors, whatever their numbers: `select.select` stops at 1,023."""

import select
from typing import Any


def wait_for(*sources: Any, seconds: float | None = None, event: int = select.POLLIN) -> list[Any]:
    """Those of `sources`, each a descriptor or an object with one, that are ready or have ended."""
    waiting = select.poll()
    for source in sources:
        waiting.register(source, event)
    ready = dict(waiting.poll(None if seconds is None else seconds * 1000))
    return [each for each in sources if (each if isinstance(each, int) else each.fileno()) in ready]
