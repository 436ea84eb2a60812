"""Recognising the hosts that forbid namespaces or FUSE, and the exact change that each needs."""

import hashlib
import os
import re
import shlex
import sys
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

_UBUNTU_SWITCH = Path("/proc/sys/kernel/apparmor_restrict_unprivileged_userns")
_CONTAINER_FILES = ("/.dockerenv", "/run/.containerenv")
_CONTAINER_VARIABLES = ("container", "KUBERNETES_SERVICE_HOST")
_UNCONFINED = "--security-opt apparmor=unconfined"
_FOR_FUSE = ("--device /dev/fuse", "--cap-add SYS_ADMIN", _UNCONFINED)
_FOR_NAMESPACES = (
    "--security-opt seccomp=unconfined",
    "--security-opt systempaths=unconfined",
    _UNCONFINED,
)


@dataclass
class Advice:
    kind: Literal["apparmor", "container"]
    explanation: str
    remedy: str
    """To paste into a shell, or into a `docker run` command."""


def advise(home: str, *, fuse: bool, namespaces: bool, overlay: bool) -> Iterator[Advice]:
    """Each flag says whether that works here. A container on Ubuntu may need both remedies."""
    if sys.platform != "linux" or (fuse and namespaces and overlay):
        return
    if any(map(os.path.exists, _CONTAINER_FILES)) or any(map(os.getenv, _CONTAINER_VARIABLES)):
        flags = [*(() if fuse else _FOR_FUSE), *(() if namespaces else _FOR_NAMESPACES)]
        # Sandboxes lie under an overlay's writes, which the container's own overlay cannot take.
        flags.append(f"--volume {shlex.quote(home)}")
        yield Advice(
            "container",
            "This is a container. For the strictest sandbox and the fastest stager, start it with "
            "these flags, which also weaken its own isolation:",
            " ".join(dict.fromkeys(flags)),
        )
    if not namespaces and _UBUNTU_SWITCH.exists() and _UBUNTU_SWITCH.read_text().strip() == "1":
        yield Advice(
            "apparmor",
            "AppArmor restricts user namespaces here, as Ubuntu's does by default. These commands "
            "allow them to the program that you ran, to all that it starts, and so to anyone who "
            "can change it:",
            _installing_a_profile(_program()),
        )


def _program() -> str:
    """What the kernel was asked to run, which is what a profile attaches to."""
    is_script = os.path.basename(sys.argv[0]) == "spawnfs" and os.path.isfile(sys.argv[0])
    return os.path.realpath(sys.argv[0] if is_script else sys.executable)


def _installing_a_profile(program: str) -> str:
    path = os.fsencode(program)
    name = f"spawnfs-{hashlib.sha256(path).hexdigest()[:8]}"
    # A profile's path is a pattern, in which an octal escape stands for its byte alone.
    literal = re.sub(rb"[^\w/. -]", lambda found: b"\\%03o" % found[0][0], path).decode()
    return f"""\
sudo tee /etc/apparmor.d/{name} >/dev/null <<'EOF'
abi <abi/4.0>,
profile {name} "{literal}" flags=(unconfined) {{
  userns,
}}
EOF
sudo apparmor_parser --replace /etc/apparmor.d/{name}
spawnfs daemon stop"""
