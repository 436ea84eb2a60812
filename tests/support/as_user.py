"""Usage: unshare --mount python as_user.py SCRATCH COMMAND...   Runs a command as `nobody`.

The user gets a /dev/fuse of its own, and can read the checkout and this Python however private
they are. Mounts in the new namespace arrange that, so no file outside SCRATCH changes.
With WITHOUT_FUSE set, the user may not open /dev/fuse.
"""

import os
import pwd
import shlex
import stat
import subprocess
import sys
import tempfile
from pathlib import Path

# Arguments for `find`: the files and directories that others cannot read, or cannot run or enter.
PRIVATE = shlex.split("""
    ( -name .git -o -name .*_cache -o -path */share/buildgrid ) -prune -o
    ( ! -perm -o=r -o -perm -u=x ! -perm -o=x )
""")


def mount(*arguments, **how):
    subprocess.run(["mount", "--no-canonicalize", *map(str, arguments)], check=True, **how)


def give_fuse(work):
    os.mknod(work / "fuse", stat.S_IFCHR, os.makedev(10, 229))
    os.chmod(work / "fuse", 0o600 if os.environ.get("WITHOUT_FUSE") else 0o666)
    mount("--bind", work / "fuse", "/dev/fuse")


def make_readable(path, work):
    """Covers a tree that has private files with an overlay, and opens them only there."""
    if not subprocess.check_output(["find", ".", *PRIVATE, "-print", "-quit"], cwd=path):
        return
    layers = Path(tempfile.mkdtemp(dir=work))
    for name in ("upper", "work"):
        (layers / name).mkdir()
    (layers / "lower").symlink_to(path)  # The options cannot hold every path.
    # With `metacopy`, a change of mode copies no data.
    options = "lowerdir=lower,upperdir=upper,workdir=work,metacopy=on"
    mount("-t", "overlay", "-o", options, "overlay", path, cwd=layers)
    subprocess.run(
        ["find", ".", *PRIVATE, "-exec", "chmod", "o+rX", "{}", "+"], cwd=path, check=True
    )


def make_reachable(paths):
    """Covers any closed directory on the way, such as root's home, and shows only these in it."""
    for path, descriptor in [(path, os.open(path, os.O_PATH)) for path in sorted(paths)]:
        for above in reversed(path.parents):
            if above.exists() and not above.stat().st_mode & stat.S_IXOTH:
                mount("-t", "tmpfs", "-o", "mode=755", "tmpfs", above)
        if not path.exists():
            path.mkdir(parents=True)
            mount("--rbind", f"/proc/self/fd/{descriptor}", path, pass_fds=[descriptor])


def main(scratch, *command):
    user, scratch, checkout = pwd.getpwnam("nobody"), Path(scratch).resolve(), Path.cwd()
    os.umask(0o022)
    (work := scratch / "mounts").mkdir()
    mount("-t", "tmpfs", "-o", "mode=755", "tmpfs", work)
    give_fuse(work)
    pythons = {Path(prefix).resolve() for prefix in (sys.prefix, sys.base_prefix)}
    needed = {checkout, *pythons} - {Path("/usr"), Path("/usr/local")}
    for path in needed:
        if not any(above in needed for above in path.parents):
            make_readable(path, work)
    os.chown(scratch, user.pw_uid, user.pw_gid)
    make_reachable({*needed, scratch})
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
