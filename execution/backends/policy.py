"""What the user allows a sandboxed command to reach."""

import os
from collections.abc import Collection, Mapping, Sequence, Set
from dataclasses import dataclass, replace

from spawnfs.base.errors import InputError
from spawnfs.base.paths import AnyPath, is_within
from spawnfs.execution.spawns.options import Options


@dataclass(frozen=True)
class Policy:
    """Host paths are resolved, since the kernel checks the resolved path."""

    network: bool = True
    hermetic: bool = False
    writable: Sequence[str] = ()
    blocked: Sequence[str] = ()
    tmpfs: Sequence[str] = ()
    mounts: Sequence[tuple[str, str]] = ()
    hidden: Sequence[str] = ()
    """spawnfs's own state, where other spawns' files are."""
    at_execroot: bool = False
    watched: str = ""
    """A directory that the command finds as it is, but through a view that notes what is read."""

    @classmethod
    def from_options(cls, options: Options, hidden: Sequence[str]) -> "Policy":
        hermetic = options.sandbox_hermetic
        mounts = []
        for pair in [os.fspath(each) for each in options.sandbox_add_mount_pair]:
            # A path that exists is one path, even with a colon in it.
            source, _, target = (pair, "", "") if os.path.exists(pair) else pair.partition(":")
            target = target or os.path.abspath(source)
            if not os.path.isabs(target):
                raise InputError(f"--sandbox_add_mount_pair: the target {target} is not absolute")
            target = os.path.normpath(target) if hermetic else os.path.realpath(target)
            _below_the_root(target, "add_mount_pair")
            mounts.append((_shown(source), target))
        return cls(
            options.sandbox_default_allow_network,
            hermetic,
            [_existing(path, "writable_path") for path in options.sandbox_writable_path],
            [_below_the_root(path, "block_path") for path in options.sandbox_block_path],
            [_below_the_root(path, "tmpfs_path") for path in options.sandbox_tmpfs_path],
            mounts,
            hidden,
            options.sandbox_at_execroot,
        )

    def for_spawn(self, requirements: Mapping[str, str]) -> "Policy":
        allowed = self.network or "requires-network" in requirements
        network = allowed and "block-network" not in requirements
        return self if network == self.network else replace(self, network=network)

    def opens(self, directory: str) -> bool:
        """Whether a writable path reaches into `directory`."""
        return any(is_within(directory, p) or is_within(p, directory) for p in self.writable)

    def blocks(self, directory: AnyPath) -> bool:
        """Whether a blocked path covers all of `directory`."""
        return any(is_within(os.path.realpath(directory), path) for path in self.blocked)

    def restrictions(self) -> dict[str, object]:
        """Each that there is, by its name for users. The value is true if this asks for it."""
        return {
            "a blocked network": not self.network,
            "--sandbox_hermetic": self.hermetic,
            "--sandbox_at_execroot": self.at_execroot,
            "--sandbox_block_path": self.blocked,
            "--sandbox_tmpfs_path": self.tmpfs,
            "--sandbox_add_mount_pair": self.mounts,
        }

    def unenforced(self, who: str, enforced: Set[str] = frozenset()) -> list[str]:
        """A warning for each thing that this asks for, and that `who` does not give."""
        missed = {name for name, value in self.restrictions().items() if value} - enforced
        return [f"{who} does not enforce {name}" for name in sorted(missed)]


def holding_none_of(precious: Collection[str], *directories: str) -> list[str]:
    """Those of `directories` that can be shared with a command, where they cannot be private."""
    return [top for top in directories if not any(is_within(each, top) for each in precious)]


def _existing(path: AnyPath, option: str) -> str:
    if not os.path.exists(path):
        raise InputError(f"--sandbox_{option}: {path} does not exist")
    return os.path.realpath(path)


def _below_the_root(path: AnyPath, option: str) -> str:
    real = os.path.realpath(path)
    if real == "/":
        raise InputError(f"--sandbox_{option}: {path} would cover the whole sandbox")
    return real


def _shown(source: str) -> str:
    real = _existing(source, "add_mount_pair")
    if os.path.isdir(real) and is_within(real, "/dev") and not is_within(real, "/dev/shm"):
        raise InputError(
            f"--sandbox_add_mount_pair: no device in {source} would open, since a pair is "
            "read-only; name each device, or use --sandbox_writable_path"
        )
    return real
