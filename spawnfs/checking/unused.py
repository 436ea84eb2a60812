"""Declared inputs that a step never touched."""

from collections.abc import Iterator

from spawnfs.checking.evidence import Evidence
from spawnfs.checking.verdict import Finding


def unused_inputs(evidence: Evidence) -> Iterator[Finding]:
    yield from ()
