"""What one command did to files."""

from collections.abc import Iterable
from typing import TypeAlias

from msgspec import Struct

Paths: TypeAlias = frozenset[str]
NONE: Paths = frozenset()


class Accesses(Struct, frozen=True, omit_defaults=True, gc=False):
    """Paths are absolute, and have no link but in their last name."""

    read: Paths = NONE
    """Files that it opened or ran, as they were before it changed them."""
    missed: Paths = NONE
    """Files that it asked for in vain."""
    listed: Paths = NONE
    written: Paths = NONE
    removed: Paths = NONE
    """Gone at its end. A scratch file is both written and removed."""
    is_complete: bool = True
    """False if it may have done more."""

    searched: Paths = NONE
    """Directories that Python listed just to find a module."""
    followed: Paths = NONE
    """Links that it went through."""
    created: Paths = NONE
    """The written files that did not exist before, and the directories that it made."""
    reread: Paths = NONE
    """The written files that it then read."""
    locked: Paths | None = NONE
    """None from a tracer that cannot see locks."""

    @property
    def left(self) -> Paths:
        """What it wrote, and was still there at its end."""
        return self.written - self.removed


def view_paths(paths: Iterable[str], top: str) -> set[str]:
    return {path[len(top) + 1 :] for path in paths}
