"""What `linux-sandbox` mounts for a spawn: its view, its private directories, and its policy.

/tmp and /dev/shm are private unless a writable path names them. An execroot or a forest's sources
below them stay visible, read-only. A TMPDIR elsewhere gets a private directory mounted over it, in
which what it held stays visible, read-only, if that is at most `_MOST_BINDS` entries.

Under --sandbox_at_execroot, a forest's links reach their sources by a second path, so a tool that
resolves them still finds the undeclared files there.
"""

import contextlib
import itertools
import os
import stat
from collections.abc import Collection
from typing import NamedTuple

from spawnfs.base.errors import SpawnfsError, describe
from spawnfs.base.paths import ancestors, is_within, outermost
from spawnfs.execution.backends.backend import Invocation
from spawnfs.execution.backends.linux_standing import MountSources
from spawnfs.execution.launcher.command import Mount
from spawnfs.execution.launcher.standing import Standing

PRIVATE = ("/tmp", "/dev/shm")
_MOST_BINDS = 32


class _Cover(NamedTuple):
    mount: Mount
    shows: str | None = None
    """The host path that appears there."""
    writable: bool = False


class MountPlan:
    def __init__(self, invocation: Invocation, view_at: str, tmpdir: str) -> None:
        self._view_at = view_at
        layout = invocation.view.layout
        placed = [place.host_path for place in layout.exposure.places]
        self._view_tops = [view_at, *placed]
        self._policy = policy = invocation.policy
        self._sources = MountSources()
        self._covers: dict[str, _Cover] = {}
        self._root = _Cover(
            Mount("bind", "", ("",)), None if policy.hermetic else "", "/" in policy.writable
        )
        own = sorted(invocation.view.area.off_limits)
        self._own = {path: self._sources.add("--bind", path) for path in outermost(own)}

        for path in PRIVATE:
            self._empty(path)
        self._watched = Mount("bind", policy.watched)
        if policy.watched:
            self._covers[policy.watched] = _Cover(self._watched, policy.watched)
        for source, target in policy.mounts:
            self._bind(source, target, "--sandbox_add_mount_pair", writable=target == "/tmp")
        for path in policy.writable:
            if path != "/":
                paired = self._covers[path].shows if path in self._covers else None
                self._bind(paired or path, path, "--sandbox_writable_path", writable=True)
        for path in policy.tmpfs:
            self._empty(path, "--sandbox_tmpfs_path")
        if not self._covers.keys() & {"/dev", "/dev/pts"}:
            self._covers["/dev/pts"] = _Cover(Mount("devpts", "/dev/pts"))
        if not policy.hermetic:
            self._show_again(_build_roots(invocation, PRIVATE))
        if tmpdir.startswith("/") and tmpdir != "/tmp":
            self._provide(tmpdir, invocation)
        for path in filter(self._shows, policy.hidden):
            self._empty(path)
        for path in policy.blocked:
            if (path in self._covers and path not in PRIVATE) or self._shows(path):
                self._block(path)
        for path in placed if invocation.view.link_targets else ():
            self._bind(
                path, layout.exposure.link_prefix + path, "--sandbox_at_execroot", writable=False
            )

        mounts = [self._covers[path].mount for path in sorted(self._covers)]
        self._before = [
            m for m in mounts if not any(is_within(m.target, p) for p in self._view_tops)
        ]
        self.view_from = len(self._before)
        self._after = [
            Mount("rebind", place.host_path, (f"{view_at}/{place.view_path}",))
            for place in layout.exposure.places
            if place.view_path
        ]
        # What the user has named inside the execroot, such as a compiler's cache, goes on top.
        inside = tuple(f"{path}/" for path in placed)
        self._after += [each for each in mounts if each.option and each.target.startswith(inside)]

    def standing(self, program: str) -> Standing:
        policy = self._policy
        if not policy.hermetic:
            root = "--bind" if self._root.writable else "--ro-bind"
            return self._sources.standing(program, root, network=policy.network)
        points = outermost([*self._covers, *self._view_tops])
        return self._sources.standing(program, None, network=policy.network, points=points)

    def in_order(self, invocation: Invocation) -> list[Mount]:
        view = invocation.view_mounts(self._view_at, self._staged_name)
        before = self._before
        if invocation.watching:
            shown = self._watched._replace(sources=(self._staged_name(invocation.watching),))
            before = [shown if each is self._watched else each for each in before]
        return [*before, *view, *self._after]

    def why_unseen(self, path: str) -> str | None:
        if not (path.startswith("/") and os.path.exists(path)):
            return None
        for each in (os.path.normpath(path), os.path.realpath(path)):
            cover = self._cover_of(each)
            if cover.mount.option and not self._shows(each):
                return f"{cover.mount.option} hides {each}"
            if not self._shows(each):
                where = cover.mount.target
                hider = f"the sandbox's private {where}" if where else "the hermetic sandbox"
                pair = f"--sandbox_add_mount_pair={os.path.dirname(each)}"
                return f"{hider} hides {each}; show it with {pair}, or make it an input"
        return None

    def _staged_name(self, own_path: str) -> str:
        top = next(each for each in self._own if is_within(own_path, each))
        return self._own[top] + own_path[len(top) :]

    def _cover_of(self, path: str) -> _Cover:
        above = (each for each in (path, *reversed(ancestors(path))) if each in self._covers)
        return self._covers.get(next(above, ""), self._root)

    def _shows(self, path: str) -> bool:
        """Whether the command finds at `path` what the host has there."""
        cover = self._cover_of(path)
        return cover.shows == cover.mount.target

    def _empty(self, path: str, option: str = "") -> None:
        self._covers[path] = _Cover(Mount("tmpfs", path, option=option), writable=True)

    def _bind(self, source: str, target: str, option: str, *, writable: bool) -> None:
        try:
            mode = os.stat(source).st_mode
            # Whether a device takes writes is not up to its mount, but whether it opens is.
            opens = writable or stat.S_ISCHR(mode) or stat.S_ISBLK(mode)
            name = self._sources.add("--dev-bind" if opens else "--ro-bind", source)
        except OSError as error:
            raise SpawnfsError(f"{option}: {describe(error)}") from None
        self._covers[target] = _Cover(Mount("bind", target, (name,), option), source, writable)

    def _block(self, path: str) -> None:
        option = "--sandbox_block_path"
        if os.path.isdir(path):
            self._covers = {
                at: each for at, each in self._covers.items() if not is_within(at, path)
            }
            self._covers[path] = _Cover(Mount("blocked", path, option=option))
        elif os.path.exists(path):
            unreadable = self._sources.add("--ro-bind", os.devnull)  # That mount allows no devices.
            self._covers[path] = _Cover(Mount("bind", path, (unreadable,), option))

    def _show_again(self, paths: Collection[str], beneath: _Cover | None = None) -> None:
        """Host paths that a private directory has covered, and with it `beneath`. Read-only."""
        for path in paths:
            cover = self._cover_of(path)
            if cover.mount.option or self._shows(path):
                continue  # The user has said what belongs there.
            if beneath is not None:
                source = beneath.mount.sources[0] + path[len(beneath.mount.target) :]
            elif is_within(path, "/dev/shm"):
                source = self._sources.add("--ro-bind", "/dev/shm") + path[len("/dev/shm") :]
            else:
                source = path
            self._covers[path] = _Cover(Mount("bind-if-there", path, (source,)), path)

    def _provide(self, tmpdir: str, invocation: Invocation) -> None:
        """Makes the TMPDIR that the user gave writable, and what is written there private."""
        path = os.path.normpath(tmpdir)
        if self._shows(path):
            path = os.path.realpath(path)
        cover, shown = self._cover_of(path), self._shows(path)
        if cover.mount.kind == "tmpfs":
            self._covers.setdefault(path, _Cover(Mount("directory", path), writable=True))
        elif not cover.writable and path != "/" and os.path.isdir(path):
            self._empty(path)
            if shown:
                # It may be /var/tmp, and hold the project or a tool.
                roots = _entries(path)
                if roots is None:
                    roots = _build_roots(invocation, (path,))
                self._show_again(roots, cover)


def _entries(directory: str) -> Collection[str] | None:
    """None if there are too many to show each. Links are left out, as a mount would follow them."""
    with contextlib.suppress(OSError), os.scandir(directory) as listing:
        entries = list(itertools.islice(listing, _MOST_BINDS + 1))
        if len(entries) <= _MOST_BINDS:
            return [entry.path for entry in entries if not entry.is_symlink()]
    return None


def _build_roots(invocation: Invocation, private: Collection[str]) -> Collection[str]:
    """What private directories would hide and the build needs: the execroot, and link targets."""
    execroot, targets = invocation.execroot, invocation.view.link_targets
    prefixes = tuple(f"{directory}/" for directory in private)
    inside = f"{execroot}/" if execroot.startswith(prefixes) else ()
    roots = [p for p in (execroot, *targets) if p.startswith(prefixes) and not p.startswith(inside)]
    while len(roots := outermost(roots)) > _MOST_BINDS:
        deepest = max(path.count("/") for path in roots)
        wider = [os.path.dirname(p) if p.count("/") == deepest else p for p in roots]
        if any(directory in wider for directory in private):
            break
        roots = wider
    if any(directory in targets for directory in private):
        roots += invocation.view.links_into(private)
    return roots
