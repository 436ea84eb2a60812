"""What a command did in its view that no output carries out of it."""

import os
from collections.abc import Iterator

from msgspec import Struct

from spawnfs.staging.disk import holds_no_file
from spawnfs.staging.layout import Layout


class Dropped(Struct, omit_defaults=True):
    """In view paths. A whole directory is named once, with a slash at its end."""

    edited: list[str] = []
    removed: list[str] = []
    undeclared: list[str] = []

    def __bool__(self) -> bool:
        return bool(self.edited or self.removed or self.undeclared)

    def add_new(self, root: str, view_path: str, *, is_directory: bool) -> None:
        if not is_directory:
            self.undeclared.append(view_path)
        elif not holds_no_file(f"{root}/{view_path}"):
            self.undeclared.append(f"{view_path}/")


def strays(written: str, layout: Layout) -> Iterator[str]:
    """The names in `written` beyond the outputs and the way to them. Most commands leave none."""
    outputs = set(layout.outputs.all)
    expected = outputs.union(layout.outputs.directories)
    pending = [""]
    while pending:
        prefix = pending.pop()
        try:
            paths = [prefix + name for name in os.listdir(f"{written}/{prefix}")]
        except OSError:
            yield prefix
            continue
        yield from (path for path in paths if path not in expected)
        pending += [f"{path}/" for path in paths if path in expected and path not in outputs]
