"""A design is one way to run spawns: `local`, `STAGER`, `STAGER@BACKEND`, a worker or a peer."""

from dataclasses import dataclass, replace

from spawnfs import Options
from spawnfs.base.errors import InputError, quote
from spawnfs.bench.lab.peers import PEERS, Peer
from spawnfs.execution.backends.registry import BACKENDS
from spawnfs.staging.stagers.registry import STAGERS
from spawnfs.staging.stagers.virtual import VirtualStager

LOCAL = "local"
OURS = "fuse-cached"
"""The default stager, which reports set the others against."""
_FROM_SCRATCH = ("symlink", "hardlink", "copy")


@dataclass(frozen=True)
class Design:
    name: str
    stager: str = "auto"
    strategy: str = "sandboxed"
    peer: type[Peer] | None = None
    worker_sandboxing: bool = False

    @property
    def uses_daemon(self) -> bool:
        return self.stager in STAGERS and issubclass(STAGERS[self.stager], VirtualStager)

    @property
    def relinks(self) -> bool:
        return self.stager in STAGERS and STAGERS[self.stager].relinks

    @property
    def shows_links(self) -> bool:
        return self.stager in STAGERS and not STAGERS[self.stager].real_files

    @property
    def keeps_state(self) -> bool:
        """Whether a spawn can gain from the one before it."""
        return self.peer is None and self.stager not in _FROM_SCRATCH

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
    stager, at, backend = name.partition("@")
    if stager not in STAGERS:
        known = ", ".join([*every_design(), *WORKER_DESIGNS, *PEERS])
        raise InputError(f"unknown design {quote(name)} (known: {known}, and STAGER@BACKEND)")
    if at and backend not in BACKENDS:
        raise InputError(f"unknown backend {quote(backend)} (known: {', '.join(BACKENDS)})")
    return Design(name, stager, backend or "sandboxed")
