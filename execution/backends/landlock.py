"""`landlock-sandbox`: the view stays where it is, and the kernel refuses what lies outside it.

A command may write to its view, its TMPDIR, the writable paths, the usual devices, and /dev/shm
unless the execroot is there. ABI 1 came in Linux 5.13, 2 in 5.19, 3 in 6.2, 4 in 6.7 and 6 in 6.12.
Before ABI 10, a blocked network means that no network socket can be made, and in a 32-bit program
no socket at all. A blocked file can still be `stat`ed.
"""

import errno
import functools
import os
import sys
from collections.abc import Collection, Iterable, Iterator
from typing import TYPE_CHECKING

from spawnfs.base.errors import InputError, UnavailableError, quote
from spawnfs.base.paths import is_within
from spawnfs.execution.backends.backend import Backend, Invocation
from spawnfs.execution.backends.policy import Policy, holding_none_of
from spawnfs.execution.launcher import seccomp_check
from spawnfs.execution.launcher.command import Command
from spawnfs.execution.launcher.program import landlock
from spawnfs.execution.launcher.program.landlock import CONNECT, EXECUTE, LIST, READ

if TYPE_CHECKING:
    from spawnfs.execution.launcher.protocol import Rules

_CAP = "SPAWNFS_LANDLOCK_ABI"
_MOVES, _TRUNCATES, _TCP, _SCOPES, _SOCKETS, _UDP = 2, 3, 4, 6, 9, 10
"""The ABI that brought each."""
_DEVICES = [f"/dev/{name}" for name in "null zero full random urandom tty ptmx pts".split()]  # noqa: SIM905


def _since(abi: int, *rights: tuple[int, int]) -> int:
    return sum(bits for first, bits in rights if abi >= first)


class LandlockSandbox(Backend):
    name = "landlock-sandbox"
    protects_host = False  # Stopping chmod takes seccomp too, which a host may refuse.
    enforces = frozenset(["a blocked network", "--sandbox_block_path"])
    weakness = "commands have no private /tmp, and can see other processes and other spawns' views"
    remedy = (
        "use Linux 5.13 or later with landlock in its lsm= boot option, and in a container a "
        "seccomp profile that allows it, as Docker's does from version 23"
    )

    @functools.cached_property
    def abi(self) -> int:
        if sys.platform != "linux":
            raise UnavailableError("it needs Linux", "use --spawn_strategy=sandboxed")
        try:
            found = landlock.version()
        except OSError as error:
            causes = {errno.ENOSYS: "is missing or filtered out", errno.EOPNOTSUPP: "is turned off"}
            cause = causes.get(error.errno or 0, "is forbidden here")
            raise UnavailableError(f"the kernel's Landlock {cause}", self.remedy) from None
        cap = os.environ.get(_CAP) or str(found)
        if not (cap.isascii() and cap.isdigit()):
            raise InputError(f"{_CAP} must be a whole number, not {quote(cap)}")
        if not int(cap):
            raise UnavailableError(f"{_CAP} is 0", "unset it")
        return min(found, int(cap))

    def check_installed(self) -> None:
        _ = self.abi

    def shortfalls(self, policy: Policy) -> list[str]:
        abi, no_listener = self.abi, seccomp_check.obstacle()
        said = ["enforce --sandbox_block_path for sockets"] * bool(
            abi < _SOCKETS and policy.blocked
        )
        if abi < _SCOPES:
            said.append(
                "stop signals to other processes"
                + ", or truncate(2) on the host's files" * (abi < _TRUNCATES and bool(no_listener))
                + ", and refuses renames and links between directories" * (abi < _MOVES)
            )
        lines = [f"{self.name} does not {what} (Landlock ABI {abi})" for what in said]
        if no_listener:
            lines.append(f"{self.name} cannot use seccomp to stop chmod or touch: {no_listener}")
        return [*super().shortfalls(policy), *lines]

    def command(self, invocation: Invocation) -> Command:
        command, view, policy = invocation.on_the_host(), invocation.view, invocation.policy
        own = [view.root, *(place.host_path for place in view.layout.exposure.places)]
        shared = [*policy.writable]
        given = command.env.get("TMPDIR", "/tmp")
        real = os.path.realpath(given) if given.startswith("/") else view.root
        if not any(is_within(real, each) for each in (view.root, *policy.writable)):
            # No directory can be made private here, and one that is shared may hold anything.
            command.env = {**command.env, "TMPDIR": view.tmpdir}
            own.append(os.path.realpath(view.tmpdir))
        precious = (invocation.execroot, *view.link_targets)
        shared += holding_none_of(precious, "/dev/shm")  # Semaphores are made there.
        command.rules = self.rules(policy, own, shared)
        command.guarded = seccomp_check.obstacle() is None
        command.network_sockets = self.allows_network_sockets(policy)
        return command

    def allows_network_sockets(self, policy: Policy) -> bool:
        """Where Landlock cannot block all of the network, seccomp refuses its sockets."""
        return policy.network or self.abi >= _UDP

    def rules(self, policy: Policy, own: Iterable[str], shared: Iterable[str]) -> "Rules":
        """Writes are allowed in `shared`, but for its blocked paths, and in all of `own`."""
        abi, blocked = self.abi, [path for path in policy.blocked if os.path.lexists(path)]
        writing = landlock.WRITE | landlock.MAKE_AND_REMOVE
        writing |= _since(abi, (_MOVES, landlock.MOVE), (_TRUNCATES, landlock.TRUNCATE))
        reading = EXECUTE | READ | LIST | _since(abi, (_SOCKETS, CONNECT)) if blocked else 0
        everything = reading | writing
        allowed = [(path, everything) for path in own]
        for top in (*_DEVICES, *shared):
            allowed += [(path, everything) for path in _all_but(top, blocked)]
        if blocked:
            allowed += [(path, reading) for path in _all_but("/", blocked)]
            allowed += [(path, LIST) for path in _all_but("/", [*filter(os.path.isdir, blocked)])]
        network = 0 if policy.network else _since(abi, (_TCP, landlock.TCP), (_UDP, landlock.UDP))
        scopes = landlock.SIGNALS | (0 if policy.network else landlock.ABSTRACT_SOCKETS)
        return everything, network, _since(abi, (_SCOPES, scopes)), allowed


def _all_but(top: str, blocked: Collection[str]) -> Iterator[str]:
    """The largest parts of `top` that hold nothing blocked. A rule can only allow."""
    if any(is_within(top, each) for each in blocked):
        return
    inside = [each for each in blocked if is_within(each, top)]
    if not inside:
        yield top
        return
    try:
        names = os.listdir(top)
    except OSError:
        return
    for name in names:
        yield from _all_but(os.path.join(top, name), inside)
