"""Putting into words why a command did not start.

The kernel has one answer, "No such file or directory", for a program that is missing, one that the
sandbox hides, and one whose interpreter is either.
"""

import errno
import os
import re

from spawnfs.base.errors import UnavailableError
from spawnfs.base.paths import find_program
from spawnfs.execution.launcher.command import Command, Exit

_NOT_SET_UP = "the sandbox could not be set up"
USER_NAMESPACE_REMEDY = (
    "allow unprivileged user namespaces (sysctl user.max_user_namespaces above 0; `spawnfs doctor` "
    "prints the apparmor profile for Ubuntu, and the flags for a container)"
)


class SetupError(UnavailableError):
    """The sandbox failed before the command started."""


def in_brief(error: UnavailableError) -> str:
    """The first clause of its reason, for a warning of one line."""
    return re.split(r"\n|[.,] ", error.reason.removeprefix(f"{_NOT_SET_UP}: "))[0]


def why_no_listener(code: int | None) -> str:
    """Why the kernel gave no seccomp listener."""
    causes = {
        errno.EBUSY: "another program already listens to this one's calls",
        errno.ENOSYS: "spawnfs does not know this kind of machine",
    }
    return causes.get(code or 0, "its notifications are not allowed here")


def cannot_run(command: Command, code: int, head: bytes) -> Exit:
    """`head` is the start of the program's file, if there is one."""
    missing = code in (errno.ENOENT, errno.ENOTDIR)
    cause = os.strerror(code)
    if missing and head:
        cause = _no_interpreter(command, head)
    elif missing:
        cause = _no_program(command) or cause
    return Exit(127 if missing else 126, error=f"cannot run {command.argv[0]!r}: {cause}")


def _no_interpreter(command: Command, head: bytes) -> str:
    found = re.match(rb"#![ \t]*([^ \t\n]+)", head) or re.search(rb"(/[^\0]*/ld[^\0/]*)\0", head)
    if found is None:
        return "the loader that it needs is missing; it may be built for another system"
    path = os.fsdecode(found[1])
    if path.endswith("\r"):
        return "its #! line ends with a carriage return; save the script with Unix line endings"
    if unseen := command.why_unseen(path):
        return f"it needs the interpreter {path!r}: {unseen}"
    if os.path.exists(path):
        return f"its interpreter {path!r} needs another, which is missing"
    return f"its interpreter {path!r} is missing; install that, or have the program name another"


def _no_program(command: Command) -> str | None:
    name = command.argv[0]
    if "/" in name:
        return command.why_unseen(name)
    search = command.env.get("PATH", "/bin:/usr/bin")
    if listed := find_program(name, search):
        return command.why_unseen(listed)
    absent = f"it is not on the spawn's PATH, {search}"
    if yours := find_program(name):
        unseen = command.why_unseen(yours)
        return (
            f"{absent}; to run {yours}, name it in full, or give the spawn a PATH (-e PATH passes "
            f"yours){f'. Also, {unseen}' if unseen else ''}"
        )
    return f"{absent}, nor on yours; install it, or give its path"


def setup_error(command: Command, step: str, code: int, detail: bytes | str) -> SetupError:
    cause = os.strerror(code)
    if step == "namespace":
        doing = f"mount or use {detail!s} in a namespace" if detail else "make a user namespace"
        return SetupError(f"cannot {doing}: {cause}", USER_NAMESPACE_REMEDY)
    if step == "landlock":
        return SetupError(f"cannot restrict a command with Landlock: {cause}")
    if step == "seccomp":
        return SetupError(f"cannot keep a command from sockets with seccomp: {cause}")
    if step == "listen":
        return SetupError(
            f"cannot watch a command's hard links with seccomp: {why_no_listener(code)}",
            "use --stager fuse, which has no need to",
        )
    if step == "directory":
        return SetupError(f"cannot enter {command.cwd}: {cause}")
    if isinstance(detail, bytes):
        return SetupError(f"{_NOT_SET_UP}: {os.fsdecode(detail).strip() or cause}")
    mount = next((each for each in reversed(command.mounts) if each.target == detail), None)
    if mount is None:
        return SetupError(f"{_NOT_SET_UP}: {cause}")
    if mount.kind.endswith("overlay") and code in (errno.EPERM, errno.EACCES):
        remedy = USER_NAMESPACE_REMEDY
        if [*map(int, re.findall(r"\d+", os.uname().release)[:2])] < [5, 11]:
            remedy = "use Linux 5.11 or later, in which a user namespace may mount an overlay"
        return SetupError(f"cannot mount in a user namespace: {cause}", remedy)
    if mount.kind.endswith("overlay") and code in (errno.EINVAL, errno.ENODEV):
        return SetupError(
            f"cannot mount an overlay: {cause}",
            "use Linux 5.11 or later, and a --sandbox_base on a local filesystem, not an overlay",
        )
    if code == errno.EROFS:
        cause = "it does not exist, and only under /tmp or in a hermetic sandbox can it be made"
    subject = mount.option or _NOT_SET_UP
    return SetupError(f"{subject}: cannot mount at {mount.target}: {cause}")
