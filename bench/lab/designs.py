"""A design is one way to run spawns, such as `local`, a stager, a worker or another program."""

from dataclasses import dataclass, replace

from spawnfs import Options
from spawnfs.base.errors import InputError, quote
from spawnfs.base.imitation import Imitation
from spawnfs.bench.lab.peers import PEERS, Peer
from spawnfs.bench.results.record import Delays
from spawnfs.execution.backends.registry import BACKENDS
from spawnfs.staging.stagers.registry import STAGERS
from spawnfs.staging.stagers.virtual import VirtualStager

LOCAL = "local"
OURS = "fuse-cached"
"""The default stager, which reports set the others against."""
SANDBOXFS = "sandboxfs:"
_FROM_SCRATCH = ("symlink", "hardlink", "copy")
_AT_ONCE, _MOUNT_EACH = "delete-at-once", "mount-each"

HISTORY = {
    LOCAL: "No sandbox",
    f"symlink+{_AT_ONCE}": "A fresh forest, deleted at once",
    "symlink": "Deleted in the background",
    f"fuse+{_MOUNT_EACH}": "A mount for each action",
    "fuse": "One mount, reconfigured",
    "symlink-reuse": "A reused forest",
    OURS: "A cached view",
}
"""The designs in the order in which they came. The two mounts are sandboxfs's."""


@dataclass(frozen=True)
class Design:
    name: str
    stager: str = "auto"
    strategy: str = "sandboxed"
    peer: type[Peer] | None = None
    worker_sandboxing: bool = False
    setting: str = ""
    """What makes its stager an older design."""
    program: str = ""
    """One that speaks sandboxfs's protocol, and serves in the daemon's place."""

    @property
    def uses_daemon(self) -> bool:
        is_virtual = self.stager in STAGERS and issubclass(STAGERS[self.stager], VirtualStager)
        return is_virtual and not self.program

    @property
    def relinks(self) -> bool:
        return self.stager in STAGERS and STAGERS[self.stager].relinks

    @property
    def shows_links(self) -> bool:
        return self.stager in STAGERS and not STAGERS[self.stager].real_files

    @property
    def keeps_state(self) -> bool:
        """Whether a spawn can gain from the one before it."""
        return not (self.peer or self.stager in _FROM_SCRATCH or self.setting == _MOUNT_EACH)

    def why_not_under(self, delays: Delays) -> str | None:
        """It would seem to win if a delay that is meant for its kind passed it by."""
        if delays.request and is_another_filesystem(self.name):
            return "--request_latency cannot delay the requests that another program answers"
        if delays.entry and self.peer and not self.peer.mounts:
            return "--entry_latency cannot delay the entries that another program makes"
        return None

    def imitation(self, delays: Delays) -> Imitation:
        return Imitation(*delays, self.setting == _AT_ONCE, self.setting == _MOUNT_EACH)

    def options(self, base: Options) -> Options:
        # A spawn that requires `no-sandbox` runs outside under every design, as it does in a build.
        return replace(
            base, stager=self.stager, spawn_strategy=[self.strategy, LOCAL],
            worker_sandboxing=self.worker_sandboxing,
        )  # fmt: skip


WORKER_DESIGNS = {
    "process": Design("process"),
    "worker": Design("worker", strategy="worker"),
    "sandboxed-worker": Design("sandboxed-worker", strategy="worker", worker_sandboxing=True),
}


def is_another_filesystem(name: str) -> bool:
    """Whether a design's FUSE requests go to a program that we can neither count nor delay."""
    return name.startswith(SANDBOXFS) or (name in PEERS and PEERS[name].mounts)


def every_design() -> list[str]:
    return [LOCAL, *STAGERS]


def parse(name: str) -> Design:
    if name == LOCAL:
        return Design(name, strategy=LOCAL)
    if name in WORKER_DESIGNS:
        return WORKER_DESIGNS[name]
    if name in PEERS:
        # The command runs in the same backend as the others, in a view of its own few inputs.
        return Design(name, "symlink", peer=PEERS[name])
    if name.startswith(SANDBOXFS):
        return _with_a_program(name)
    staging, at, backend = name.partition("@")
    stager, plus, setting = staging.partition("+")
    if stager not in STAGERS:
        known = ", ".join([*every_design(), *WORKER_DESIGNS, *PEERS, f"{SANDBOXFS}PROGRAM"])
        raise InputError(f"unknown design {quote(name)} (known: {known}, and STAGER@BACKEND)")
    if plus and setting != _AT_ONCE and staging != f"fuse+{_MOUNT_EACH}":
        known = f"STAGER+{_AT_ONCE}, fuse+{_MOUNT_EACH}"
        raise InputError(f"{stager} has no setting {quote(setting)} (known: {known})")
    if at and backend not in BACKENDS:
        raise InputError(f"unknown backend {quote(backend)} (known: {', '.join(BACKENDS)})")
    return Design(name, stager, backend or "sandboxed", setting=setting)


def _with_a_program(name: str) -> Design:
    """A program's path may have an `@` of its own."""
    program, _, backend = name.removeprefix(SANDBOXFS).rpartition("@")
    if backend not in BACKENDS:
        program, backend = name.removeprefix(SANDBOXFS), "sandboxed"
    if not program:
        raise InputError(f"{quote(name)} names no program; ours is {SANDBOXFS}sandboxfs")
    return Design(name, "fuse", backend, program=program)
