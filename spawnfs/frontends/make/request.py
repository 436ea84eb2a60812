"""What the user asked of a build, and which Make that takes."""

import fnmatch
import functools
import os
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

from spawnfs.base.errors import UnavailableError
from spawnfs.base.paths import find_program
from spawnfs.frontends.watched.request import BuildRequest, is_a_script
from spawnfs.frontends.watched.roots import widest_project_dir

_OLDEST = (4, 3)
# As listener/make.c tells a Make in which the hook can work.
_EXPORTED, _HEAD_BYTES = b"\0print_file_data_base\0", 1 << 16
_TAKE_A_VALUE, _MAY_HAVE_A_VALUE = "CEfIoW", "jlO"
# Make takes any start of a long option that is unambiguous. Each is here with its shortest.
_LONG = {
    "--directory": ("C", 4), "--file": ("f", 3), "--makefile": ("f", 5), "--eval": ("E", 4),
    "--include-dir": ("I", 4), "--old-file": ("o", 4), "--assume-old": ("o", 10),
    "--what-if": ("W", 4), "--new-file": ("W", 4), "--assume-new": ("W", 10), "--jobs": ("j", 6),
    "--just-print": ("n", 4), "--dry-run": ("n", 4), "--recon": ("n", 3), "--question": ("q", 5),
    "--touch": ("t", 4), "--print-data-base": ("p", 10), "--print-targets": ("p", 9),
    "--version": ("v", 3), "--help": ("h", 3),
}  # fmt: skip
_BUILD_NOTHING = "nqtpvh"
_MAKEFILES = ("GNUmakefile", "makefile", "Makefile")
INSTALLS = ("install", "uninstall", "install-*", "uninstall-*")
"""Targets whose recipes run unwatched, as they may call `sudo`."""


def options_in(arguments: Sequence[str]) -> Iterator[tuple[str, str]]:
    """Make's options that matter here, as a letter and a value. Make itself refuses a bad one."""
    words = list(reversed(arguments))
    while words and (word := words.pop()) != "--":
        if word.startswith("--"):
            name, _, value = word.partition("=")
            known = (v for k, v in _LONG.items() if k.startswith(name) and len(name) >= v[1])
            word = f"-{letter}{value}" if (letter := next(known, ("", 0))[0]) else ""
        for at, letter in enumerate(word[1:] if word.startswith("-") else "", 2):
            if letter not in _TAKE_A_VALUE + _MAY_HAVE_A_VALUE:
                yield letter, ""
                continue
            takes_next = words and (letter in _TAKE_A_VALUE or words[-1].isdecimal())
            yield letter, word[at:] or (words.pop() if takes_next else "")
            break


def directory_of(arguments: Sequence[str]) -> str:
    moves = (os.path.expanduser(value) for letter, value in options_in(arguments) if letter == "C")
    return os.path.realpath(os.path.join(".", *moves))


def top_of(directory: str) -> str:
    """The last directory above that has a Makefile, as `make -C src` is a part of `make`."""
    while widest_project_dir(above := os.path.dirname(directory)):
        if not any(os.path.exists(f"{above}/{name}") for name in _MAKEFILES):
            break
        directory = above
    return directory


def installs(target: str) -> bool:
    name = os.path.basename(target)
    return "." not in name and any(fnmatch.fnmatchcase(name, each) for each in INSTALLS)


@dataclass(frozen=True, kw_only=True)
class MakeRequest(BuildRequest):
    arguments: Sequence[str] = ()
    """Make's own, as the user gave them."""

    @property
    def builds_nothing(self) -> bool:
        inherited = self.env.get("MAKEFLAGS", "").split()
        if inherited and "=" not in inherited[0] and not inherited[0].startswith("-"):
            inherited[0] = f"-{inherited[0]}"
        given = (*options_in(inherited), *options_in(self.arguments))
        return any(letter in _BUILD_NOTHING for letter, _ in given)

    @property
    def jobs(self) -> str:
        return dict(options_in(self.arguments)).get("j", "")

    @functools.cached_property
    def make(self) -> str:
        if program := self.find_tool(("make", "gmake")):
            return program
        raise UnavailableError("make is not on PATH", "install it (apt install make)")

    @property
    def argv(self) -> list[str]:
        """The first word becomes `$(MAKE)`, which shows in the output."""
        name = os.path.basename(self.make)
        is_found_so = find_program(name, self.env.get("PATH")) == self.make
        return [name if is_found_so else self.make, *self.arguments]

    @property
    def makes_env(self) -> Mapping[str, str]:
        return self.env_for(self.make)

    def require_gnu_make(self) -> None:
        said, remedy = self._version_line(), "put GNU Make 4.3 or later first on PATH"
        if not (found := re.match(r"GNU Make (\d+)\.(\d+)", said)):
            raise UnavailableError(f"{self.make} is not GNU Make", remedy)
        if (int(found[1]), int(found[2])) < _OLDEST:
            raise UnavailableError(f"{self.make} is {found[0]}, which is too old", remedy)
        with open(self.make, "rb") as file:
            if not is_a_script(self.make) and _EXPORTED not in file.read(_HEAD_BYTES):
                why = "is static, or was built without `load`, so spawnfs cannot learn its rules"
                raise UnavailableError(f"{self.make} {why}", "use your distribution's Make")

    def _version_line(self) -> str:
        """Not with `subprocess`, whose import would hold up the build for longer than Make does."""
        ours, theirs = os.pipe()
        streams = [
            (os.POSIX_SPAWN_OPEN, 0, os.devnull, os.O_RDWR, 0), (os.POSIX_SPAWN_DUP2, 0, 2),
            (os.POSIX_SPAWN_DUP2, theirs, 1),
        ]  # fmt: skip
        # With -w in it, Make would start each line with a `#`, or name its directory first.
        env = {name: value for name, value in self.makes_env.items() if "MAKEFLAGS" not in name}
        with open(ours, "rb") as output:
            try:
                argv = ["/bin/sh", "-c", '"$0" --version', self.make]
                pid = os.posix_spawn(argv[0], argv, env, file_actions=streams)
            finally:
                os.close(theirs)
            lines = os.fsdecode(output.read()).splitlines()
        os.waitpid(pid, 0)
        return next((line for line in lines if line.startswith("GNU Make")), "")
