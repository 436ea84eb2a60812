"""`linux-sandbox`: namespaces, set up by bubblewrap."""

import errno
import functools
import os
import shutil
import sys
from collections.abc import Iterable

from spawnfs.execution.backends.backend import Backend, Invocation
from spawnfs.execution.backends.policy import Policy
from spawnfs.execution.process import USER_NAMESPACE_REMEDY, Command, Exit, SetupError, cannot_start
from spawnfs.staging.stager import Stager
from spawnfs.vfs.errors import UnavailableError
from spawnfs.vfs.paths import ancestors, is_within

# One path for every spawn and stager, so that outputs which record it (debug information) repeat.
VIEW = "/tmp/spawnfs-sandbox/execroot"
_PRIVATE = ("/tmp", "/dev/shm")
_MOST_BINDS = 32
# Root keeps its power over the files in its view, but not the power to change mounts.
_ROOT_CAPABILITIES = ("CAP_CHOWN", "CAP_DAC_OVERRIDE", "CAP_FOWNER", "CAP_FSETID")


class LinuxSandbox(Backend):
    name = "linux-sandbox"
    enforces = frozenset(
        [
            "a blocked network",
            "--sandbox_block_path",
            "--sandbox_tmpfs_path",
            "--sandbox_add_mount_pair",
        ]
    )
    remedy = USER_NAMESPACE_REMEDY

    @functools.cached_property
    def _program(self) -> str:
        if sys.platform != "linux":
            raise UnavailableError("it needs Linux", "use --spawn_strategy=sandboxed")
        program = shutil.which("bwrap")
        if program is None:
            raise UnavailableError("bwrap is not on PATH", "install it (apt install bubblewrap)")
        return os.path.abspath(program)

    def check_installed(self) -> None:
        _ = self._program

    def rejects(self, stager: type[Stager], policy: Policy) -> str | None:
        if policy.hermetic and not stager.real_files:
            return f"a hermetic sandbox hides the files that the {stager.name} stager links to"
        return None

    def wrap(self, invocation: Invocation) -> Command:
        policy, view = invocation.policy, invocation.view
        argv = [self._program, "--unshare-user", "--unshare-pid", "--unshare-ipc"]
        argv += ["--die-with-parent", "--cap-drop", "ALL"]
        for capability in _ROOT_CAPABILITIES if os.geteuid() == 0 else ():
            argv += ["--cap-add", capability]
        if not policy.network:
            argv.append("--unshare-net")
        if not policy.hermetic:
            argv += ["--ro-bind", "/", "/"]
        argv += ["--dev", "/dev", "--proc", "/proc", "--tmpfs", "/tmp", *_mounts(invocation)]
        shares_tmp = "/tmp" in (*policy.writable, *(target for _, target in policy.mounts))
        seen_at = view.root if shares_tmp else VIEW
        argv += ["--bind", view.root, seen_at, "--chdir", invocation.start(seen_at)]
        if policy.hermetic:
            argv += ["--remount-ro", "/"]
        # Set inside, so that LD_PRELOAD and its kin act on the command and not on bubblewrap.
        for name, value in invocation.environment("/tmp").items():
            argv += ["--setenv", name, value]
        argv += ["--json-status-fd", "3", "--", *invocation.argv]
        interpret = functools.partial(_interpret, invocation.argv[0])
        return Command(
            argv, {}, "/", wrappers=2, interpret=interpret, reports=True, seen_at=[seen_at]
        )


def _is_private(path: str) -> bool:
    return any(is_within(path, directory) for directory in _PRIVATE)


def _mounts(invocation: Invocation) -> list[str]:
    policy = invocation.policy
    mounts = {path: ["--ro-bind", path, path] for path in _build_roots(invocation)}
    for source, target in policy.mounts:
        mounts[target] = ["--bind" if target == "/tmp" else "--ro-bind", source, target]
    for path in policy.writable:
        source = mounts[path][1] if path in mounts else path
        mounts[path] = ["--bind", source, path]
    for path in policy.tmpfs:
        mounts[path] = ["--tmpfs", path]

    def shows(path: str) -> bool:
        covering = [mounts[above] for above in ancestors(path) if above in mounts]
        if covering:
            return covering[-1][1:] == [covering[-1][-1]] * 2
        return not policy.hermetic and not _is_private(path)

    for path in policy.hidden:
        if shows(path):
            mounts[path] = ["--tmpfs", path]
    for path in filter(lambda path: path in mounts or shows(path), policy.blocked):
        if os.path.isdir(path):
            mounts[path] = ["--perms", "0000", "--tmpfs", path, "--remount-ro", path]
        else:
            mounts[path] = ["--ro-bind", os.devnull, path]  # Bound without devices, so unreadable.
    return [word for path in sorted(mounts) for word in mounts[path]]


def _build_roots(invocation: Invocation) -> Iterable[str]:
    """What the private /tmp would hide and the build needs: the execroot, and inputs' sources."""
    if invocation.policy.hermetic:
        return ()
    execroot = invocation.execroot
    roots = {execroot} if _is_private(execroot) else set()
    prefixes = tuple(f"{directory}/" for directory in _PRIVATE)
    inside = () if execroot in _PRIVATE else f"{execroot}/"
    targets = invocation.view.link_targets
    roots.update(p for p in targets if p.startswith(prefixes) and not p.startswith(inside))
    roots -= set(_PRIVATE)
    while len(roots := {p for p in roots if roots.isdisjoint(ancestors(p))}) > _MOST_BINDS:
        deepest = max(path.count("/") for path in roots)
        wider = {os.path.dirname(p) if p.count("/") == deepest else p for p in roots}
        if not wider.isdisjoint(_PRIVATE):
            break
        roots = wider
    if any(directory in targets for directory in _PRIVATE):
        roots.update(invocation.view.links_into(_PRIVATE))
    return roots


def _interpret(program: str, ended: Exit, report: bytes) -> Exit:
    """bubblewrap reports an exit code only if the command started. Else its last line says why."""
    if b'"exit-code"' in report or ended.timed_out or ended.code != 1:
        return ended
    said = ended.stderr.decode(errors="replace").strip()
    if said.startswith("bwrap: execvp"):
        codes = (code for code in errno.errorcode if said.endswith(f": {os.strerror(code)}"))
        return cannot_start(program, next(codes, errno.EACCES))
    raise SetupError(f"the sandbox could not be set up: {said}")
