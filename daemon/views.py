"""The views that the daemon serves, and which connection owns each."""

import contextlib
import itertools
import threading
import time
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, TypeAlias

from spawnfs.base import limits
from spawnfs.base.errors import InputError, SpawnfsError, UnavailableError
from spawnfs.base.paths import check_name
from spawnfs.daemon import wire
from spawnfs.daemon.mounts import DaemonMounts
from spawnfs.daemon.sets import Sets
from spawnfs.vfs.report import SEEN, ViewReport
from spawnfs.vfs.tree import merge

if TYPE_CHECKING:
    from spawnfs.vfs.cached.mount import CachedMount
    from spawnfs.vfs.cached.slot import Slot
    from spawnfs.vfs.direct.mount import DirectMount
    from spawnfs.vfs.direct.scratch import Scratch
    from spawnfs.vfs.mapped.mount import MappedMount


@dataclass(eq=False)
class Owner:
    """One connection."""

    views: set[str] = field(default_factory=set)
    batch: str | None = None
    batch_began: int = 0

    def fresh_since(self, batch: str | None) -> int:
        if batch is None or batch != self.batch:
            self.batch, self.batch_began = batch, time.monotonic_ns()
        return self.batch_began


@dataclass
class _InSlot:
    mount: "CachedMount"
    slot: "Slot"

    @property
    def path(self) -> str:
        return f"{self.mount.path}/{self.slot.name}"

    def report(self) -> ViewReport:
        return self.slot.report

    def end(self, *, orderly: bool) -> ViewReport:
        return self.mount.slots.release(self.slot, reuse=orderly)


@dataclass
class _InDirect:
    mount: "DirectMount"
    scratch: "Scratch"

    @property
    def path(self) -> str:
        return f"{self.mount.path}/{self.scratch.slot.name}"

    def report(self) -> ViewReport:
        return self.mount.seal(self.scratch)

    def end(self, *, orderly: bool) -> ViewReport:
        return self.mount.end(self.scratch, reuse=orderly)


@dataclass
class _InMapped:
    mount: "MappedMount"
    name: str

    @property
    def path(self) -> str:
        return f"{self.mount.path}/{self.name}"

    def report(self) -> ViewReport:
        return self.mount.fs.root.views[self.name].view.report

    def end(self, *, orderly: bool) -> ViewReport:
        return self.mount.fs.remove_view(self.name)


_View: TypeAlias = _InSlot | _InDirect | _InMapped


class Views:
    """Every method may block, and runs on its connection's thread."""

    def __init__(self, mounts: DaemonMounts, sets: Sets) -> None:
        self._mounts = mounts
        self._sets = sets
        self._all: dict[str, _View] = {}
        self._owners: dict[str, Owner] = {}
        # Names that start with a dot are the daemon's own; the rest are lasting views.
        self._names = (f".{number}" for number in itertools.count())
        self._lock = threading.Lock()

    def __len__(self) -> int:
        return len(self._all)

    def lasting(self) -> dict[str, str]:
        """The path of each lasting view. Those of a mount that has gone are forgotten."""
        for name, view in self._all.copy().items():
            if name[0] != "." and not view.mount.is_serving():
                self._all.pop(name, None)
        return {name: view.path for name, view in self._all.copy().items() if name[0] != "."}

    def create(self, request: wire.CreateView, owner: Owner) -> wire.Message:
        if len(self._all) >= limits.VIEWS:
            raise InputError(f"the daemon already serves {limits.VIEWS:,} views, its limit")
        lasting = request.id is not None
        if request.id is not None:
            self._check_lasting(request, request.id)
        with self._lock:
            name = request.id or next(self._names)
        since = owner.fresh_since(request.batch)
        shared = self._sets.merged(request.sets)
        tree = merge(shared, wire.TreeDecoder(writable=lasting).decode(request.tree))

        view: _View
        if request.filesystem == "fuse-cached":
            cached = self._mounts.cached()
            slot = cached.slots.acquire(tree, since, audit=request.audit, record=request.record)
            view = _InSlot(cached, slot)
        elif request.record:
            raise InputError("only `fuse-cached` can record what is read")
        elif request.filesystem == "fuse-direct":
            if not (request.scratch and request.scratch.startswith("/")):
                raise InputError("a `fuse-direct` view needs the absolute path of a scratch")
            direct, scratch = self._mounts.direct(), self._mounts.outside(request.scratch)
            view = _InDirect(direct, direct.begin(tree, since, scratch, audit=request.audit))
        else:
            from spawnfs.vfs.mapped.view import FOREVER, MappedView

            view = _InMapped(self._mounts.mapped(), name)
            fs, private = view.mount.fs, not lasting
            if private and not (request.scratch or "").startswith("/"):
                raise InputError("a `fuse` view needs an id, or the absolute path of a scratch")
            report = ViewReport.start(request.audit)
            rules = MappedView(fs.shared, FOREVER if private else 0, private, report=report)
            if request.scratch is not None:
                rules.resolver().admit(self._mounts.outside(request.scratch))
            fs.add_view(name, rules, tree, request.scratch)
        self._all[name] = view
        if not lasting or request.owned:
            self._owners[name] = owner
            owner.views.add(name)
        return {"view": name, "path": view.path}

    def _check_lasting(self, request: wire.CreateView, name: str) -> None:
        check_name(name)
        if name.startswith("."):
            raise InputError(f"view id {name!r} starts with a dot")
        if request.filesystem != "fuse" or request.scratch is not None:
            raise InputError("a view with an id is served by `fuse`, and has no scratch")
        if name in self._all and name in self.lasting():
            raise InputError(f"view {name!r} already exists")

    def _get(self, name: str, owner: Owner) -> _View:
        view = self._all.get(name)
        if view is None or (name[0] == "." and name not in owner.views):
            raise InputError(f"there is no view {name!r}")
        return view

    def change(self, request: wire.ChangeView, owner: Owner) -> wire.Message:
        view = self._get(request.view, owner)
        if not isinstance(view, _InMapped) or request.view[0] != ".":
            raise InputError("only a `fuse` view with a scratch can be changed")
        if not view.mount.invalidates:
            raise UnavailableError(
                "this mount cannot make the kernel forget a view's names", "create a new view"
            )
        tree = merge(self._sets.merged(request.sets), wire.TreeDecoder().decode(request.tree))
        return _reported(view, view.mount.fs.change_view(view.name, tree))

    def check(self, name: str, owner: Owner) -> wire.Message:
        view = self._get(name, owner)
        return _reported(view, view.report())

    def destroy(self, name: str, owner: Owner, *, orderly: bool = True) -> wire.Message:
        with self._lock:
            view = self._get(name, owner)
            del self._all[name]
            if holder := self._owners.pop(name, None):
                holder.views.discard(name)
        reply = _reported(view, view.end(orderly=orderly))
        if self._mounts.imitation.mounts_each and not self._all:
            self._mounts.unmount("fuse")
        return reply

    def rest(self) -> None:
        """No batch is under way, so the user gets their inotify watches back."""
        for mount in self._mounts.with_slots():
            mount.slots.set_watch.reset()

    def abandon(self, owner: Owner) -> None:
        """The connection has gone, and its commands may not have yet."""
        for name in list(owner.views):
            with contextlib.suppress(OSError, SpawnfsError):
                self.destroy(name, owner, orderly=False)


def _reported(view: _View, report: ViewReport) -> wire.Message:
    faults = list(report.faults)
    if not view.mount.is_serving():
        faults.append(f"{view.mount.path} was unmounted while the view was in use")
    seen = {name: sorted(each) for name in SEEN if (each := getattr(report, name)) is not None}
    return {"faults": faults, **seen}
