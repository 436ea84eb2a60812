"""`--execution_log_json_file`: one object for each spawn, with all its inputs spelled out.

The format leaves out three things, which are inferred from the execroot: which outputs are
directories, where runfiles come from, and inputs that are empty directories.
"""

import contextlib
import os
import re
from typing import BinaryIO

import msgspec
from msgspec import Struct

from spawnfs.base import json_stream, limits
from spawnfs.base.errors import InputError, within
from spawnfs.base.paths import ancestors
from spawnfs.frontends.execlog.digests import algorithm, difference
from spawnfs.frontends.execlog.model import Artifact, Log, LoggedSpawn, logged_path
from spawnfs.frontends.execlog.runfiles import possible_sources
from spawnfs.frontends.execlog.spelling import are_latin1, mended

_WORD_BREAK = re.compile(r"""[\s=:,;'"()<>|&]+""")
_CHUNK = 4 * limits.MIB


class _Digest(Struct, rename="camel", frozen=True):
    hash: str = ""
    size_bytes: int = 0
    hash_function_name: str = ""


class _File(Struct, rename="camel", frozen=True):
    path: str
    digest: _Digest | None = None
    is_tool: bool = False
    symlink_target_path: str = ""


class _Variable(Struct):
    name: str
    value: str = ""


class _SpawnExec(Struct, rename="camel"):
    command_args: list[str]
    environment_variables: tuple[_Variable, ...] = ()
    inputs: tuple[_File, ...] = ()
    listed_outputs: tuple[str, ...] = ()
    actual_outputs: tuple[_File, ...] = ()
    remotable: bool = False
    timeout_millis: int = 0
    mnemonic: str = ""
    target_label: str = ""
    runner: str = ""
    status: str = ""
    exit_code: int = 0


def read_json(file: BinaryIO, execroot: str) -> Log:
    reader = _JsonReader(execroot)
    # One spawn at a time: these logs reach many gigabytes.
    for number, document in enumerate(json_stream.values(iter(lambda: file.read(_CHUNK), b"")), 1):
        with within(f"spawn {number}"):
            try:
                reader.add(msgspec.convert(document, _SpawnExec, strict=False))
            except (msgspec.ValidationError, UnicodeError) as error:
                raise InputError(f"not a spawn as Bazel logs it: {str(error)[:300]}") from None
    reader.mend_environments()
    reader.restore_empty_directories()
    return reader.log


class _JsonReader:
    def __init__(self, execroot: str) -> None:
        self.log = Log()
        self._execroot = execroot
        self._groups: dict[_File, int] = {}
        self._hashes: dict[str, str] = {}

    def add(self, logged: _SpawnExec) -> None:
        in_worker = "worker" in logged.runner
        spawn = LoggedSpawn(
            argv=list(map(mended, logged.command_args)),
            env={each.name: each.value for each in logged.environment_variables},
            mnemonic=mended(logged.mnemonic),
            label=mended(logged.target_label),
            timeout_millis=logged.timeout_millis,
            remotable=logged.remotable,
            failed=bool(logged.status or logged.exit_code),
            inputs=[self._group(file) for file in logged.inputs],
            tools=[mended(file.path) for file in logged.inputs if in_worker and file.is_tool],
            made=[self._entry(file) for file in logged.actual_outputs],
        )
        self._hashes.update((entry.path, entry.hash) for entry in spawn.made)
        made = {entry.path for entry in spawn.made}
        parents = {above for path in made for above in ancestors(path)}
        for path in map(logged_path, map(mended, logged.listed_outputs)):
            if path in made:
                spawn.outputs.append(path)
            elif path in parents:
                spawn.output_dirs.append(path)
            elif os.path.isdir(f"{self._execroot}/{path}"):
                spawn.output_dirs.append(path)
                spawn.made.append(Artifact(path, "empty-directory", path))
            else:
                spawn.unmade.append(path)
        self.log.spawns.append(spawn)

    def _group(self, file: _File) -> int:
        index = self._groups.get(file)
        if index is None:
            entry = self._entry(file)
            if entry.kind == "file" and ".runfiles/" in entry.path:
                entry = self._runfile(entry)
            index = self._groups[file] = len(self.log.groups)
            self.log.groups.append((entry,))
        return index

    def _entry(self, file: _File) -> Artifact:
        path = logged_path(mended(file.path))
        if file.symlink_target_path:
            return Artifact(path, "link", mended(file.symlink_target_path))
        digest = file.digest or _Digest()
        self.log.hash_function = digest.hash_function_name or self.log.hash_function
        return Artifact(path, "file", path, digest.hash, digest.size_bytes)

    def _runfile(self, entry: Artifact) -> Artifact:
        """Bazel need not have made the runfiles tree on disk."""
        if not entry.hash:
            return Artifact(entry.path, "empty-file")
        if os.path.lexists(f"{self._execroot}/{entry.path}"):
            return entry
        sources = possible_sources(entry.path)
        for source in sources:
            if self._hashes.get(source) == entry.hash:
                return entry._replace(source=source)
        # `repo/f` may be the workspace's `f` or `external/repo/f`, so a size is not enough.
        for name in algorithm(self.log.hash_function), None:
            for source in sources:
                if difference(entry, f"{self._execroot}/{source}", name) is None:
                    return entry._replace(source=source)
        return entry

    def mend_environments(self) -> None:
        """Bazel 7 spells them as it does all else, and Bazel 9 spells them rightly."""
        spawns = self.log.spawns
        if are_latin1({text for spawn in spawns for pair in spawn.env.items() for text in pair}):
            for spawn in spawns:
                spawn.env = {mended(name): mended(value) for name, value in spawn.env.items()}

    def restore_empty_directories(self) -> None:
        """Gives a spawn each empty directory that another made and that its arguments name."""
        log, empty = self.log, dict[str, int]()
        for spawn in log.spawns:
            for entry in spawn.made:
                if entry.kind == "empty-directory":
                    empty[entry.path] = len(log.groups)
                    log.groups.append((entry,))
        for spawn in log.spawns if empty else ():
            named = (self._words(spawn) & empty.keys()).difference(spawn.output_dirs)
            spawn.inputs += [empty[path] for path in sorted(named)]

    def _words(self, spawn: LoggedSpawn) -> set[str]:
        texts = list(spawn.argv)
        for word in spawn.argv:
            if word.endswith(".params"):
                path = word.rpartition("=")[2].removeprefix("@")
                with (
                    contextlib.suppress(OSError, ValueError),
                    open(f"{self._execroot}/{path}", errors="surrogateescape") as file,
                ):
                    texts += file.read().splitlines()
        words = {*texts, *_WORD_BREAK.split(" ".join(texts))}
        return words | {word[2:] for word in words if word.startswith(("-I", "-L"))}
