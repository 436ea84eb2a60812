"""Runs a command as `nobody`, with a /dev/fuse of its own. Start it under `unshare --mount`.

With WITHOUT_FUSE set, the user may not open that.
"""

import os
import pwd
import stat
import subprocess
import sys
from pathlib import Path


def mount(*arguments, **how):
    subprocess.run(["mount", "--no-canonicalize", *map(str, arguments)], check=True, **how)


def make_reachable(paths):
    """Covers any closed directory on the way, such as root's home, and shows only these in it."""
    covered = set()
    for path, descriptor in [(path, os.open(path, os.O_PATH)) for path in sorted(paths)]:
        for above in reversed([path, *path.parents]):
            if above.exists() and not above.stat().st_mode & stat.S_IXOTH and above != path:
                mount("-t", "tmpfs", "-o", "mode=755", "tmpfs", above)
                covered.add(above)
        if covered.intersection(path.parents) and not path.exists():
            path.mkdir(parents=True)
            mount("--rbind", f"/proc/self/fd/{descriptor}", path, pass_fds=[descriptor])


def main(scratch, *command):
    user, scratch = pwd.getpwnam("nobody"), Path(scratch)
    os.umask(0o022)
    (scratch / "dev").mkdir()
    mount("-t", "tmpfs", "tmpfs", scratch / "dev")
    os.mknod(scratch / "dev/fuse", stat.S_IFCHR, os.makedev(10, 229))
    os.chmod(scratch / "dev/fuse", 0o600 if os.environ.get("WITHOUT_FUSE") else 0o666)
    mount("--bind", scratch / "dev/fuse", "/dev/fuse")
    os.chown(scratch, user.pw_uid, user.pw_gid)
    checkout = Path.cwd()
    make_reachable({Path(p).resolve() for p in (checkout, sys.prefix, sys.base_prefix, scratch)})
    os.chdir(checkout)
    os.setgroups([])
    os.setgid(user.pw_gid)
    os.setuid(user.pw_uid)
    env = {key: value for key, value in os.environ.items() if not key.startswith(("PYTEST", "XDG"))}
    search = [entry for entry in env["PATH"].split(":") if os.access(entry, os.X_OK)]
    env.update(HOME=str(scratch), TMPDIR=str(scratch), USER="nobody", PATH=":".join(search))
    os.execve(command[0], command, env)


if __name__ == "__main__":
    main(*sys.argv[1:])
