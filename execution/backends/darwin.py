"""`darwin-sandbox`: a Seatbelt profile, applied by `sandbox-exec`.

It has been read against Bazel's profile, and is tested as text. It has never been run on a Mac.
"""

import functools
import os
import subprocess
import sys
from collections.abc import Iterable, Sequence

from spawnfs.base.errors import UnavailableError
from spawnfs.base.paths import is_within
from spawnfs.execution.backends.backend import Backend, Invocation
from spawnfs.execution.backends.policy import Policy
from spawnfs.execution.launcher.command import Command
from spawnfs.staging.stager import Stager

SANDBOX_EXEC = "/usr/bin/sandbox-exec"
_ESCAPES = str.maketrans({"\\": "\\\\", '"': '\\"', "\n": "\\n", "\r": "\\r", "\t": "\\t"})


def _subpaths(paths: Iterable[str]) -> str:
    return "".join(f'\n  (subpath "{path.translate(_ESCAPES)}")' for path in dict.fromkeys(paths))


def profile(
    policy: Policy, own: Iterable[str], always_writable: Sequence[str], execroot: str = "/"
) -> str:
    """`own` has the spawn's view and sandbox. The last rule that matches wins."""
    rules = ["(version 1)", "(debug deny)", "(allow default)"]
    # `ps` is setuid, and no such program starts inside a sandbox.
    rules.append('(allow process-exec (with no-sandbox) (literal "/bin/ps"))')
    rules += ["(deny file-write*)", f"(allow file-write*{_subpaths(always_writable)})"]
    if any(execroot != each and is_within(execroot, each) for each in always_writable):
        rules.append(f"(deny file-write*{_subpaths([execroot])})")  # As for a project in /tmp.
    if policy.writable:
        rules.append(f"(allow file-write*{_subpaths(policy.writable)})")
    if policy.hidden:
        # Not their metadata: a tool that resolves its own directory looks at each parent.
        rules.append(f"(deny file-read-data file-write*{_subpaths(policy.hidden)})")
    rules.append(f"(allow file-read-data file-write*{_subpaths(own)})")
    if not policy.network:
        rules += [
            "(deny network*)",
            '(allow network-inbound (local ip "localhost:*"))',
            # Not in Bazel's profile. A test may listen at a socket of its own, as on Linux.
            '(allow network-bind (local ip "localhost:*") (local unix-socket))',
            '(allow network* (remote ip "localhost:*") (remote unix-socket))',
        ]
    if policy.blocked:
        rules.append(f"(deny file-read* file-write*{_subpaths(policy.blocked)})")
    return "\n".join(rules) + "\n"


@functools.cache
def always_writable() -> list[str]:
    """What macOS's own tools write to, whatever they are told."""
    import shutil

    paths = ["/dev", "/tmp", "/private/tmp", "/private/var/tmp"]
    paths += [os.path.expanduser(f"~/Library/{name}") for name in ("Caches", "Logs", "Developer")]
    getconf = shutil.which("getconf")
    for name in ("DARWIN_USER_TEMP_DIR", "DARWIN_USER_CACHE_DIR") if getconf else ():
        done = subprocess.run([str(getconf), name], capture_output=True, check=False)
        if done.returncode == 0:
            paths.append(os.fsdecode(done.stdout).rstrip("\n"))
    return [os.path.realpath(path) for path in paths]


class DarwinSandbox(Backend):
    name = "darwin-sandbox"
    enforces = frozenset(["a blocked network", "--sandbox_block_path"])
    remedy = "run spawnfs outside any other sandbox: Seatbelt profiles do not nest"

    def check_installed(self) -> None:
        if sys.platform != "darwin" or not os.path.exists(SANDBOX_EXEC):
            raise UnavailableError(
                f"it needs macOS's {SANDBOX_EXEC}", "use --spawn_strategy=sandboxed"
            )

    def rejects(self, stager: type[Stager], policy: Policy) -> str | None:
        if stager.needs_overlay:
            return f"{stager.name} needs Linux's overlays, and {self.name} needs macOS"
        return super().rejects(stager, policy)

    def command(self, invocation: Invocation) -> Command:
        view = invocation.view
        path = f"{view.new_directory()}/sandbox.sb"
        command = invocation.on_the_host([SANDBOX_EXEC, "-f", path])
        own, shared = [view.sandbox, view.root], always_writable()
        if (tmp := command.env.get("TMPDIR", "")).startswith("/"):
            # Seatbelt cannot make a directory private, so one that the user gave is shared.
            if any(is_within(os.path.realpath(tmp), each) for each in view.area.off_limits):
                own.append(os.path.realpath(tmp))
            elif not is_within(invocation.execroot, os.path.realpath(tmp)):
                shared = [*shared, os.path.realpath(tmp)]
        with open(path, "wb") as file:
            file.write(os.fsencode(profile(invocation.policy, own, shared, invocation.execroot)))
        return command
