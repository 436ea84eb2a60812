"""Having bubblewrap make namespaces for the launcher to join."""

import os

from spawnfs.execution.launcher.protocol import StepError


def adopt_users(pid: int) -> int:
    """Gives a process's new user namespace this user, or for root all users, and opens it."""

    def write(name: str, text: str) -> None:
        with open(f"/proc/{pid}/{name}", "wb", buffering=0) as file:
            file.write(text.encode())

    for name, own in (("uid_map", os.geteuid()), ("gid_map", os.getegid())):
        with open(f"/proc/self/{name}", "rb") as file:
            ranges = [list(map(int, line.split())) for line in file]
        try:
            write(name, "".join(f"{first} {first} {count}\n" for first, _, count in ranges))
        except PermissionError:
            write("setgroups", "deny")
            write(name, f"{own} {own} 1")
    return os.open(f"/proc/{pid}/ns/user", os.O_RDONLY)


def build(bubblewrap: list[str]) -> list[int]:
    """Runs bubblewrap, and returns the user and mount namespaces that it leaves."""
    (said, errors), (told, info), (unblocked, unblock), (token, give) = (os.pipe() for _ in "1234")
    # bubblewrap reads this byte once all is mounted. It then fails to run `/`, which is no matter.
    os.write(give, b"!")
    os.close(give)
    options = {"--info-fd": info, "--userns-block-fd": unblocked, "--block-fd": token}
    argv = [*bubblewrap, *(word for o, fd in options.items() for word in (o, str(fd))), "/"]
    for descriptor in options.values():
        os.set_inheritable(descriptor, True)
    pid = os.posix_spawn(argv[0], argv, {}, file_actions=[(os.POSIX_SPAWN_DUP2, errors, 2)])
    for descriptor in (errors, info, unblocked):
        os.close(descriptor)
    namespaces = []
    with open(said, "rb") as words, open(told, "rb") as report, open(token, "rb") as left:
        try:
            with open(unblock, "wb"):
                # The report is JSON, and `json` takes longer to import than all this to run.
                after = report.read().partition(b'"child-pid":')[2]
                for child in after.replace(b",", b" ").split()[:1]:
                    namespaces = [adopt_users(int(child))]
                    namespaces.append(os.open(f"/proc/{int(child)}/ns/mnt", os.O_RDONLY))
        finally:
            cause = words.read()
            os.waitpid(pid, 0)
        if left.read():
            raise StepError("bubblewrap", 0, cause)
    return namespaces
