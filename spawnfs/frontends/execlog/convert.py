"""From a log, in either format, to a spawn file."""

import codecs
import collections
import io
import os
from collections.abc import Iterable, Sequence
from typing import Any

from spawnfs.base.errors import InputError
from spawnfs.base.paths import Locator, ancestors, is_within_any
from spawnfs.frontends.execlog.compact_log import read_compact
from spawnfs.frontends.execlog.json_log import read_json
from spawnfs.frontends.execlog.library_links import library_link, linking_spawn
from spawnfs.frontends.execlog.model import Artifact, Log, LoggedSpawn
from spawnfs.frontends.execlog.runfiles import output_root
from spawnfs.frontends.execlog.sharing import shared_sets

_ZSTD = b"\x28\xb5\x2f\xfd"


def read_log(file: io.BufferedReader, execroot: str) -> Log:
    start = file.peek(64)[:64]
    if start.startswith(_ZSTD):
        return read_compact(file, execroot)
    if not start:
        return Log()
    if start.removeprefix(codecs.BOM_UTF8).lstrip()[:1] in (b"{", b""):
        return read_json(file, execroot)
    raise InputError(
        "this is not an execution log that spawnfs reads; have Bazel write one with "
        "--execution_log_compact_file or --execution_log_json_file"
    )


class Conversion:
    """What the spawns make has a relative backing path, and all else an absolute one.

    The file therefore replays in any directory, and reads Bazel's execroot without writing to it.
    Inputs carry no digests, so a later edit to one is always seen.
    """

    def __init__(self, log: Log, spawns: Sequence[LoggedSpawn], execroot: str) -> None:
        self.log = log
        self.spawns = spawns
        self.execroot = os.path.realpath(execroot)
        self._real = Locator(self.execroot)
        # A retried action is logged twice, and a batch allows one maker for each output.
        self._makers = {
            path: spawn for spawn in spawns for path in (*spawn.outputs, *spawn.output_dirs)
        }
        self._real_outputs = {self._real(path): path for path in self._makers}

    def inputs(self) -> list[Artifact]:
        groups = sorted({group for spawn in self.spawns for group in spawn.inputs})
        return [entry for group in groups for entry in self.log.groups[group]]

    def outputs(self) -> list[Artifact]:
        return list({entry.path: entry for spawn in self.spawns for entry in spawn.made}.values())

    def remade_at(self, source: str) -> str | None:
        """The path at which the replay makes what Bazel's execroot has at `source`, if it does."""
        source = self._followed(source)
        if self._is_made(source):
            return source
        real = self._real(source)
        real = os.path.realpath(real) if os.path.islink(real) else real
        for above in (real, *ancestors(real)):
            if above in self._real_outputs:
                return self._real_outputs[above] + real[len(above) :]
        return None

    def _is_made(self, path: str) -> bool:
        return is_within_any(path, self._makers.keys())

    def _followed(self, source: str) -> str:
        """Where the logged links lead from `source`, up to the first path that a spawn makes."""
        seen = set()
        while source not in seen:
            seen.add(source)
            for above in (source, *ancestors(source)):
                if above in self._makers:
                    return source
                if above in self.log.links:
                    source = self.log.links[above] + source[len(above) :]
                    break
        return source

    def _source(self, entry: Artifact) -> object:
        if entry.kind == "link":
            return {"symlink": entry.source}
        if entry.kind == "empty-file":
            return {"empty": True}
        path = self.remade_at(entry.source) or f"{self.execroot}/{entry.source}"
        return path if entry.kind == "file" else {"tree": path}

    def _library_links(self, inputs: Iterable[Artifact]) -> dict[Artifact, tuple[str, str]]:
        """For each input that needs a link in the replay's execroot, that link and its library."""
        # Where the replay makes nothing, programs lie in Bazel's execroot, beside Bazel's links.
        roots, links = set(map(output_root, self._makers)), {}
        for entry in inputs:
            link = library_link(entry, self.execroot)
            if link and output_root(link) in roots and not self._is_made(link):
                kept = os.path.realpath(f"{self.execroot}/{self._followed(link)}")
                library = self.remade_at(link) or kept
                # A replay in Bazel's own execroot must not replace a file with a link to itself.
                if library != self._real(link):
                    links[entry] = link, library
        return links

    def document(self) -> dict[str, Any]:
        groups = self.log.groups
        sources = {entry: self._source(entry) for entry in set(self.inputs())}
        sets, used = shared_sets([spawn.inputs for spawn in self.spawns], list(map(len, groups)))
        input_sets: dict[int, dict[str, object]] = {n: {} for n in sorted(set(sets.values()))}
        for group, number in sets.items():
            input_sets[number].update((entry.path, sources[entry]) for entry in groups[group])
        links = self._library_links(sources)
        needed = [[links[entry][0] for entry in group if entry in links] for group in groups]
        spawns = [linking_spawn(*each) for each in sorted(set(links.values()))]
        names = collections.Counter[str]()
        for spawn, mine in zip(self.spawns, used, strict=True):
            description = f"{spawn.mnemonic or 'Spawn'} {spawn.label}".strip()
            name = next(iter([*spawn.outputs, *spawn.output_dirs]), description)
            names[name] += 1
            own = (
                e for group in spawn.inputs if sets.get(group) not in mine for e in groups[group]
            )
            fields = {
                "id": name if names[name] == 1 else f"{name} #{names[name]}",
                "mnemonic": spawn.mnemonic,
                "description": description,
                "input_sets": [f"shared-{n}" for n in sorted(mine)],
                "inputs": {entry.path: sources[entry] for entry in own},
                "tools": spawn.tools,
                "after": sorted({link for group in spawn.inputs for link in needed[group]}),
                **self._places(spawn),
                "timeout": max(0, spawn.timeout_millis) / 1000,
                "requirements": {} if spawn.remotable else {"no-remote": ""},
            }
            given = {key: value for key, value in fields.items() if value}
            spawns.append({**given, "argv": spawn.argv, "env": spawn.env})
        named = {f"shared-{number}": inputs for number, inputs in input_sets.items()}
        return {"input_sets": named, "spawns": spawns}

    def _places(self, spawn: LoggedSpawn) -> dict[str, list[str]]:
        """An output that is not this spawn's to keep still needs a place to be written."""

        def keeps(path: str) -> bool:
            return self._makers[path] is spawn and self._makers.keys().isdisjoint(ancestors(path))

        dropped = [*spawn.unmade, *(path for path in spawn.outputs if not keeps(path))]
        writable = {os.path.dirname(path) for path in dropped}
        writable.update(path for path in spawn.output_dirs if not keeps(path))
        scratch = spawn.env.get("TEST_TMPDIR", "")
        if not scratch.startswith(("/", "..")):
            writable.add(scratch)
        return {
            "outputs": list(filter(keeps, spawn.outputs)),
            "output_dirs": list(filter(keeps, spawn.output_dirs)),
            "writable_dirs": sorted(writable - {""}),
        }
