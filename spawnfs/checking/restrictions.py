"""The --sandbox options, for commands that run on the real disk: a program to start each in."""

import dataclasses
import marshal
import os
import subprocess
from collections.abc import Callable, Sequence

from spawnfs.base.errors import InputError, UnavailableError
from spawnfs.base.paths import is_within, outermost
from spawnfs.base.python import bare_python_command
from spawnfs.execution.backends.landlock import LandlockSandbox
from spawnfs.execution.backends.linux_standing import find_bubblewrap
from spawnfs.execution.backends.policy import Policy


def wrapper(policy: Policy, kept: Sequence[str], warn: Callable[[str], None]) -> list[str]:
    """The words to put before each command, or none if the policy restricts nothing.

    No mount hides the directories in `kept`. Commands start in the first.
    """
    policy = dataclasses.replace(policy, mounts=[p for p in policy.mounts if p[0] != p[1]])
    if not policy.unenforced(""):
        return []
    try:
        return _with_bubblewrap(policy, kept)
    except UnavailableError as no_namespaces:
        backend = LandlockSandbox()
        try:
            rules = backend.rules(policy, own=[], shared=["/"])
        except UnavailableError as no_landlock:
            reasons = f"{no_namespaces.reason}; {no_landlock.reason}"
            raise UnavailableError(
                f"no --sandbox option can be enforced here ({reasons})", "see `spawnfs doctor`"
            ) from None
    for shortfall in backend.shortfalls(policy):
        warn(shortfall)
    module = "spawnfs.execution.launcher.program.landlock"
    given = marshal.dumps((rules, backend.allows_network_sockets(policy)))
    return [*bare_python_command(module), given.hex()]


def _with_bubblewrap(policy: Policy, kept: Sequence[str]) -> list[str]:
    whole = [find_bubblewrap(), "--dev-bind", "/", "/", *["--unshare-net"] * (not policy.network)]
    if said := _refusal(whole):
        raise UnavailableError(said)
    words = whole.copy()
    for path in policy.tmpfs:
        _require(path, "tmpfs_path", policy)
        words += ["--tmpfs", path]
    for source, target in policy.mounts:
        _require(target, "add_mount_pair", policy)
        is_writable = target == "/tmp" or target in policy.writable
        words += ["--dev-bind" if is_writable else "--ro-bind", source, target]
    covers = tuple(f"{each}/" for each in (*policy.tmpfs, *(target for _, target in policy.mounts)))
    for path in outermost([each for each in kept if each.startswith(covers)]):
        words += ["--dev-bind", path, path]
    for path in policy.blocked:
        if os.path.isdir(path):
            words += ["--perms", "0", "--tmpfs", path, "--remount-ro", path]
        elif os.path.exists(path):
            words += ["--ro-bind", os.devnull, path]  # That mount allows no devices.
    # bubblewrap would start a command in the user's home if its directory were hidden.
    start = ["--chdir", kept[0]] * os.path.isdir(kept[0])
    if words != whole and (said := _refusal([*words, *start])):
        raise InputError(f"the --sandbox options cannot be applied: {said}")
    return [*words, "--"]


def _require(path: str, option: str, policy: Policy) -> None:
    """bubblewrap would make a missing place to mount on, and the disk is the real one."""
    may_be_made = any(is_within(path, top) for top in ("/tmp", *policy.tmpfs))
    if not (os.path.exists(path) or may_be_made):
        raise InputError(f"--sandbox_{option}: {path} does not exist")


def _refusal(words: list[str]) -> str:
    trial = [*words, "--", "/bin/sh", "-c", ":"]
    done = subprocess.run(trial, stdin=subprocess.DEVNULL, capture_output=True, check=False)
    return os.fsdecode(done.stderr).strip() or "bwrap failed" if done.returncode else ""
