"""The design `sandboxfs:PROGRAM`: views that another program serves, asked for as Bazel 6 asks.

One process serves all spawns. A view has a scratch directory at its root, and a read-only mapping
for each file. Each directory's path is sent once, as a prefix, and one request is open at a time.
"""

import contextlib
import itertools
import json
import os
import shutil
import sysconfig
import threading
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NoReturn

import msgspec

from spawnfs.base.descriptors import open_directory, owning
from spawnfs.base.errors import InputError, SpawnfsError, quote
from spawnfs.base.paths import ancestors
from spawnfs.bench.lab.fuse_program import FuseProgram, mounted
from spawnfs.execution.runtime import Runtime
from spawnfs.staging.forests.listing import Listing, listing_of, place
from spawnfs.staging.layout import Layout
from spawnfs.staging.stager import Stager
from spawnfs.staging.stagers.copy import CopyStager
from spawnfs.staging.view import View
from spawnfs.vfs.walk import Summaries

_LONGEST_REPLY = 1 << 16


class _Reply(msgspec.Struct):
    id: str | None
    error: str | None = None


def find(program: str) -> str:
    """A bare name is looked for on PATH, and then beside our own commands."""
    typed, ours = os.path.expanduser(program), sysconfig.get_path("scripts")
    if found := shutil.which(typed) or shutil.which(typed, path=ours):
        return os.path.abspath(found)
    why = "is not an executable file" if os.path.exists(typed) else "does not exist"
    raise InputError(f"the program {quote(program)} {why if '/' in typed else 'is not on PATH'}")


@contextlib.contextmanager
def serving(program: str, point: Path) -> Iterator["Sandboxfs"]:
    with mounted([find(program)], point, talks=True) as running:
        yield Sandboxfs(program, running)


class Sandboxfs:
    """The client's side of the protocol."""

    def __init__(self, name: str, program: FuseProgram) -> None:
        self._name = name
        self._program = program
        self._ids = map(str, itertools.count())
        self._prefixes: dict[str, int] = {}
        self._lock = threading.Lock()

    @contextlib.contextmanager
    def sandbox(self, scratch: str, listing: Listing) -> Iterator[str]:
        """Yields the path of a view of `listing`'s files."""
        with self._lock:
            name = next(self._ids)
            self._ask(name, {"C": {"i": name, **self._mappings(scratch, listing)}})
        root = f"{self._program.place}/{name}"
        with self._program.awaited():
            if not os.path.isdir(root):
                self._fail(f"said that it had made the sandbox {name!r}, but does not show it")
        yield root
        with self._lock:
            self._ask(name, {"D": name})

    def _mappings(self, scratch: str, listing: Listing) -> dict[str, Any]:
        known, new = self._prefixes, {}

        def prefix(directory: str) -> int:
            if directory not in known:
                known[directory] = len(known) + 1
                new[known[directory]] = directory.rstrip("/") or "/"
            return known[directory]

        mappings: list[dict[str, Any]] = [{"p": "/", "u": scratch, "w": True}]
        for directory, entries in listing.directories.items():
            for name, entry in entries.items():
                if isinstance(entry, str):
                    above, _, source = entry.rpartition("/")
                    x, y = prefix(f"/{directory}"), prefix(above)
                    mappings.append({"x": x, "p": name, "y": y, "u": source})
        return {"m": mappings, "q": new}

    def _ask(self, name: str, request: dict[str, Any]) -> None:
        process, line = self._program.process, b""
        assert process.stdin is not None
        assert process.stdout is not None
        with self._program.awaited(), contextlib.suppress(BrokenPipeError):
            process.stdin.write(json.dumps(request, separators=(",", ":")).encode() + b"\n")
            process.stdin.flush()
            line = process.stdout.readline(_LONGEST_REPLY)
        if not line:
            self._fail("did not answer")
        try:
            reply = msgspec.json.decode(line, type=_Reply)
        except (msgspec.DecodeError, UnicodeError):
            said = quote(line.decode(errors="replace").strip())
            self._fail(f"answered {said}, which is no reply in the protocol of sandboxfs 0.2")
        if reply.error is not None:
            self._fail(f"refused a request: {reply.error}")
        if reply.id != name:
            self._fail(f"answered for the sandbox {quote(reply.id)} when asked about {name!r}")

    def _fail(self, what: str) -> NoReturn:
        raise SpawnfsError(self._program.failure(f"{self._name} {what}"))


class SandboxfsStager(Stager):
    """It stands in for `fuse`, whose views are alike to a backend."""

    name = "fuse"

    def __init__(self, runtime: Runtime, server: Sandboxfs) -> None:
        super().__init__(runtime.area, runtime.daemon)
        self.server = server
        self.listings: Summaries[Listing] = Summaries(runtime.area.off_limits)

    def view(self, layout: Layout, kept: str | None = None) -> View:
        return _SandboxfsView(self, layout)

    def close(self) -> None:
        self.listings.forget()


class _SandboxfsView(View):
    def __init__(self, stager: SandboxfsStager, layout: Layout) -> None:
        super().__init__(stager.area, layout)
        self._stager = stager

    def _stage(self) -> None:
        inputs = self.layout.inputs
        listing = self._stager.listings.of([inputs.tree], inputs.batch, listing_of)
        self._take_sandbox()
        self._prepare_places()
        self._make_the_rest(listing)
        self.root = self._held.enter_context(self._stager.server.sandbox(self.written, listing))

    def _make_the_rest(self, listing: Listing) -> None:
        """In the scratch: what no mapping can show, such as a link or an empty directory."""
        for prefix, entries in listing.directories.items():
            rest = {n: e for n, e in entries.items() if not isinstance(e, str | None)}
            if prefix and (rest or not entries):
                self._make_directories([*ancestors(prefix[:-1]), prefix[:-1]])
            for name, entry in rest.items():
                with owning(open_directory(f"{self.written}/{prefix}")) as directory:
                    place(entry, name, directory, CopyStager.place_file, self.area.entry_delay)
