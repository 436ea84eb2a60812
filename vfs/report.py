"""What a filesystem saw while it served a view."""

from msgspec import Struct

_MAX_FAULTS = 20
SEEN = ("found", "missed", "read", "listed", "removed")
"""The fields that hold view paths."""


class ViewReport(Struct):
    faults: list[str] = []
    """Inputs that were missing or changed. The spawn's result cannot be trusted."""
    found: set[str] | None = None
    missed: set[str] | None = None
    """Under audit, the view paths that were looked up: those that exist and those that do not."""
    read: set[str] | None = None
    listed: set[str] | None = None
    """In a recording view, also the files that were read, and the directories that were listed."""
    removed: set[str] | None = None
    """In a view with a scratch, the inputs that were removed, renamed or replaced, if any."""

    @classmethod
    def start(cls, audit: bool, record: bool = False) -> "ViewReport":
        if record:
            return cls([], set(), set(), set(), set())
        return cls([], set(), set()) if audit else cls()

    @property
    def auditing(self) -> bool:
        return self.found is not None

    def fault(self, message: str) -> None:
        if message not in self.faults and len(self.faults) < _MAX_FAULTS:
            self.faults.append(message)

    def remove(self, view_path: str) -> None:
        self.removed = self.removed or set()
        self.removed.add(view_path)

    def looked_up(self, view_path: str, exists: bool) -> None:
        paths = self.found if exists else self.missed
        if paths is not None:
            paths.add(view_path)
