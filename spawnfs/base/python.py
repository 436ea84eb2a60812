"""Starting another process of this installation, and undoing what Python did to this one."""

import _signal  # type: ignore[import-not-found]
import os
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Mapping, Sequence
    from typing import NoReturn

_PARENT = os.path.abspath(f"{__file__}/../../..")


def python_command(module: str) -> tuple[list[str], dict[str, str]]:
    """The arguments and extra environment that run `module`."""
    search = [_PARENT, *filter(None, os.environ.get("PYTHONPATH", "").split(os.pathsep))]
    extra = {"PYTHONPATH": os.pathsep.join(dict.fromkeys(map(os.path.abspath, search)))}
    return [sys.executable, "-P", "-X", "utf8", "-m", module], extra


def bare_python_command(module: str) -> list[str]:
    """Calls the `main` of a module that needs no other package, in half the time to start."""
    script = (
        f"import sys; sys.path.append(sys.argv.pop(1)); import {module} as m; sys.exit(m.main())"
    )
    # It takes file names as this process does.
    return [sys.executable, "-I", "-S", f"-Xutf8={sys.flags.utf8_mode}", "-c", script, _PARENT]


def original_environment() -> dict[str, str]:
    """As Linux gave it to this process. Python adds LC_CTYPE to its own under the C locale."""
    with open("/proc/self/environ", "rb") as file:
        settings = [each.partition("=") for each in os.fsdecode(file.read()).split("\0")]
    return {name: value for name, equals, value in settings if name and equals}


def restore_signals() -> None:
    """Call before `exec`. Python ignores these two, and the next program would inherit that."""
    for number in (_signal.SIGPIPE, _signal.SIGXFSZ):
        _signal.signal(number, _signal.SIG_DFL)


def become(program: str, argv: "Sequence[str]", env: "Mapping[str, str]") -> "NoReturn":
    restore_signals()
    os.execve(program, [*argv], env)


def shell_code(code: int) -> int:
    """Python gives -N for a process that signal N ended, and a shell gives 128+N."""
    return code if code >= 0 else 128 - code
