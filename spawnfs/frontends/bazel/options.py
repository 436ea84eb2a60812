"""The options that a Bazel command will have, from its rc files and its command line.

Bazel tells a server nothing of its sandbox options, so they are read here. What Bazel will refuse
is passed over, for Bazel to name.
"""

import collections
import os
import re
import shlex
import sys
from collections.abc import Iterable, Iterator, Sequence

from spawnfs.frontends.bazel.command_line import RUNS_ACTIONS, CommandLine

_BOUNDARIES = ("MODULE.bazel", "REPO.bazel", "WORKSPACE.bazel", "WORKSPACE")
_FALSE = ("false", "no", "0", "f", "n")
_PLATFORM = "macos" if sys.platform == "darwin" else sys.platform


def workspace_around(directory: str) -> str | None:
    while not any(os.path.isfile(f"{directory}/{name}") for name in _BOUNDARIES):
        if directory == "/":
            return None
        directory = os.path.dirname(directory)
    return directory


class BazelOptions:
    """Options, weakest first."""

    def __init__(self, words: Iterable[str]) -> None:
        self._words = list(words)

    def values(self, name: str) -> list[str]:
        """Each that is given, as `--name=VALUE` or `--name VALUE`."""
        option = f"--{name}"
        pairs = zip(self._words, [*self._words[1:], ""], strict=False)
        return [
            following if word == option else word.partition("=")[2]
            for word, following in pairs
            if word.partition("=")[0] == option
        ]

    def value(self, name: str) -> str:
        return ("", *self.values(name))[-1]

    def switch(self, name: str, default: bool = False) -> bool:
        for word in reversed(self._words):
            option, _, value = word.partition("=")
            if option in (f"--{name}", f"--no{name}"):
                return option == f"--{name}" and value.lower() not in _FALSE
        return default


class _RcFiles:
    def __init__(self, workspace: str, command: str) -> None:
        self._workspace = workspace
        self._commands = ("always", "common", *RUNS_ACTIONS[command])
        self._lines: dict[str, list[str]] = collections.defaultdict(list)

    def read(self, path: str, within: Sequence[str] = ()) -> None:
        path = os.path.realpath(path)
        if path in within or not (os.path.isfile(path) and os.access(path, os.R_OK)):
            return
        with open(path, encoding="utf-8-sig", errors="surrogateescape") as file:
            lines = file.read().replace("\\\n", "").split("\n")
        for head, *words in filter(None, map(_split, lines)):
            if "import" in head.split("-")[:2] and words:
                named = words[-1].replace("%workspace%", self._workspace)
                self.read(os.path.join(self._workspace, named), [*within, path])
            else:
                self._lines[head] += words

    def section(self, suffix: str = "") -> list[str]:
        return [word for command in self._commands for word in self._lines[command + suffix]]

    def expanded(self, words: Sequence[str], within: Sequence[str] = ()) -> Iterator[str]:
        """Each `--config` is replaced by what it stands for."""
        rest = iter(words)
        for word in rest:
            option, equals, name = word.partition("=")
            if option == "--config":
                name = name if equals else next(rest, "")
            elif BazelOptions([word]).switch("enable_platform_specific_config"):
                name = _PLATFORM
            else:
                yield word
                continue
            if name not in within:
                yield from self.expanded(self.section(f":{name}"), [*within, name])


def _split(line: str) -> list[str]:
    if not re.search(r"""['"\\]""", line):
        return line.partition("#")[0].split()
    try:
        return shlex.split(line, comments=True)
    except ValueError:  # Bazel lets a quotation run to the end of its line.
        return re.sub(r"""['"]""", "", line).split()


def options_of(
    line: CommandLine, workspace: str, directory: str, home: str, from_environment: str
) -> BazelOptions:
    """`directory` is the current one, and `from_environment` is $BAZELRC."""
    startup, files = BazelOptions(line.startup), _RcFiles(workspace, line.command)
    usual = {
        "system_rc": "/etc/bazel.bazelrc",
        "workspace_rc": f"{workspace}/.bazelrc",
        "home_rc": f"{home}/.bazelrc",
    }
    named = [*startup.values("bazelrc"), os.devnull]
    paths = [path for name, path in usual.items() if startup.switch(name, True)]
    paths += [*filter(None, from_environment.split(",")), *named[: named.index(os.devnull)]]
    for path in () if startup.switch("ignore_all_rc_files") else paths:
        files.read(os.path.join(directory, path))
    return BazelOptions(files.expanded([*files.section(), *line.arguments]))
