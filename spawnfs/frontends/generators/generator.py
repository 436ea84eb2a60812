"""What CMake and Meson state about a build directory, and the files that they keep in it."""

import codecs
import contextlib
import functools
import os
import re
from collections.abc import Iterable
from typing import Any, Literal, TypeAlias

Name: TypeAlias = Literal["cmake", "meson", "gn", "none"]

_BOOKKEEPING = (
    r"/meson-(private|info|logs)(/|$)|/(CMakeCache\.txt|\.ninja_\w+)$"
    r"|/CMakeFiles/.*(\.cmake|Info\.json|Modules\.json|\.modmap|-[0-9a-f]{7}\.sh|\.mod|\.smod)$"
    r"|/CMakeFiles/[^/]+_autogen\.dir/|\.p/[^/]+\.symbols$"
    r"|/CMakeFiles/[^/]+\.dir/(\w+\.(make|rsp)|link\.txt|compiler_depend\.\w+)$"
)
# A script of one of Meson's modules. `--internal exe` only wraps the user's own command.
_MESON_HELPER = r" --internal (?!exe )"
# A step that reads one of these is CMake's own: a code generator for Qt, or a scanner of modules.
_CMAKE_INFO = ("/AutogenInfo.json", "DependInfo.json")
_RCC_INFO = re.compile(r"_autogen\.dir/AutoRcc_[^/]*Info\.json$")
_CMAKE_TOOL = (
    r"^(?:set\()?CMAKE_(?:\w+_COMPILER(?:_LAUNCHER|_AR|_RANLIB)?|AR|RANLIB|LINKER|SYSROOT"
    r'|\w+_IMPLICIT_(?:INCLUDE|LINK)_DIRECTORIES)(?::\w+=| ")([^"\n]+)'
)


def text_of(path: str) -> str:
    """Empty if the file cannot be read. Its names are bytes, whatever their encoding."""
    try:
        with open(path, "rb") as file:
            return os.fsdecode(file.read().removeprefix(codecs.BOM_UTF8)).replace("\r\n", "\n")
    except OSError:
        return ""


class Generator:
    def __init__(self, build: str) -> None:
        self.build = build
        self._cache = text_of(f"{build}/CMakeCache.txt")
        self.name: Name = "none"
        self.source: str | None = None
        """The source directory, if the generator states it."""
        if source := self.cached("CMAKE_HOME_DIRECTORY"):
            self.name, self.source = "cmake", os.path.realpath(source)
        elif source := self.introspect("meson-info", {}).get("directories", {}).get("source"):
            self.name, self.source = "meson", os.path.realpath(source)
        elif os.path.exists(f"{build}/args.gn"):
            self.name = "gn"

    def cached(self, variable: str) -> str:
        line = self._cache.partition(f"\n{variable}:")[2].partition("\n")[0]
        return line.partition("=")[2]

    def introspect(self, name: str, default: Any) -> Any:
        """One of the files in which Meson describes the build."""
        if text := text_of(f"{self.build}/meson-info/{name}.json"):
            import json

            with contextlib.suppress(ValueError):
                return json.loads(text)
        return default

    def toolchain(self) -> set[str]:
        """The programs and directories that it compiles with."""
        found = [
            program
            for machine in self.introspect("intro-compilers", {}).values()
            for compiler in machine.values()
            for program in compiler.get("exelist", ())
        ]
        if self.name == "cmake":
            parts = (self.cached(f"CMAKE_CACHE_{n}_VERSION") for n in ("MAJOR", "MINOR", "PATCH"))
            version, top, texts = ".".join(parts), f"{self.build}/CMakeFiles", [self._cache]
            with contextlib.suppress(OSError):
                for folder in (f"{top}/{n}" for n in os.listdir(top) if n.startswith(version)):
                    names = (name for name in os.listdir(folder) if name.endswith(".cmake"))
                    texts += (text_of(f"{folder}/{name}") for name in names)
            values = re.findall(_CMAKE_TOOL, "\n".join(texts), re.MULTILINE)
            found += (path for value in values for path in value.split(";"))
        return {os.path.realpath(path) for path in set(found) if path.startswith("/")}

    def keeps(self, path: str) -> bool:
        """Whether the generator or Ninja keeps the file for itself, as with CMakeCache.txt."""
        start = len(self.build) if path.startswith(self.build) else 0
        return bool(re.compile(_BOOKKEEPING).search(path, start))

    def runs_its_own_tool(self, read: Iterable[str]) -> bool:
        """Whether a step that read these files is one that CMake adds for its own ends."""
        return any(
            p.endswith(_CMAKE_INFO) or ("/AutoRcc_" in p and _RCC_INFO.search(p)) for p in read
        )

    def is_a_custom_target(self, output: str, command: str) -> bool:
        """Whether a user wrote Meson's `custom_target()` for it. Its modules make such targets too,
        but their functions take other arguments."""
        is_a_helper = re.search(_MESON_HELPER, command)
        defined_in = self._meson_targets.get(output)
        return bool(defined_in and not is_a_helper and "custom_target" in text_of(defined_in))

    @functools.cached_property
    def _meson_targets(self) -> dict[str, str]:
        return {
            os.path.realpath(output): target["defined_in"]
            for target in self.introspect("intro-targets", [])
            for output in target["filename"]
            if target["type"] == "custom"
        }
