"""`--execution_log_compact_file`: zstd over a stream of entries that refer to earlier ones."""

from collections.abc import Iterator, Mapping, Sequence
from typing import BinaryIO, NamedTuple, TypeVar

import zstandard

from spawnfs.base import limits
from spawnfs.base.errors import InputError, within
from spawnfs.base.protobufs import parse
from spawnfs.base.varint import next_message
from spawnfs.frontends.execlog import pb
from spawnfs.frontends.execlog.model import Artifact, Log, LoggedSpawn, logged_path
from spawnfs.frontends.execlog.runfiles import repo_mapping_of, runfiles_paths, short_path
from spawnfs.frontends.execlog.sharing import separate_groups
from spawnfs.frontends.execlog.spelling import mended_entries

# zstd can expand a byte 30,000 times, so this bounds what one step may produce.
_CHUNK = 4096
_OLD = "this compact log is in an early form of the format; use Bazel 7.7 or later, or the JSON log"
_T = TypeVar("_T")


class _Subtree(NamedTuple):
    """A file, link or directory of the log, with all the artifacts that it stands for."""

    path: str
    entries: Sequence[Artifact]
    is_directory: bool = False

    def moved(self, to: str) -> Iterator[Artifact]:
        return (each._replace(path=to + each.path[len(self.path) :]) for each in self.entries)


class _NestedSet(NamedTuple):
    members: Sequence[tuple[str, _Subtree]]
    """Each with its name in a runfiles tree, where the set gives one."""
    children: Sequence[int]
    group: int = -1


def read_compact(file: BinaryIO, execroot: str) -> Log:
    reader, bodies = _CompactReader(), list(_bodies(file))
    mended = mended_entries(bodies, execroot)
    for number, body in enumerate(bodies, 1):
        with within(f"entry {number}"):
            reader.add(mended.get(number) or parse(pb.Entry, body))
    separate_groups(reader.log)
    return reader.log


def _decompressed(file: BinaryIO) -> Iterator[bytes]:
    frame = None
    try:
        while data := file.read(_CHUNK):
            while data:
                frame = frame or zstandard.ZstdDecompressor().decompressobj()
                yield frame.decompress(data)
                data, frame = (frame.unused_data, None) if frame.eof else (b"", frame)
    except zstandard.ZstdError as error:
        raise InputError(f"the compressed data is damaged: {error}") from None
    if frame is not None:
        raise InputError("the log ends too early; was the build still running?")


def _bodies(file: BinaryIO) -> Iterator[bytes]:
    data = bytearray()
    for chunk in _decompressed(file):
        data += chunk
        at = 0
        try:
            while (span := next_message(data, at, limits.MESSAGE_BYTES)) and span[1] <= len(data):
                if span[0] == span[1]:
                    raise ValueError("an entry is empty")
                yield bytes(data[span[0] : span[1]])
                at = span[1]
        except ValueError as error:
            raise InputError(f"not Bazel's compact log: {error}") from None
        del data[:at]
    if data:
        raise InputError("the log ends in the middle of an entry")


def _earlier(known: Mapping[int, _T], number: int) -> _T:
    if number not in known:
        raise InputError(f"it refers to id {number}, which no earlier entry of that kind has")
    return known[number]


def _file(path: str, digest: pb.Digest) -> Artifact:
    path = logged_path(path)
    return Artifact(path, "file", path, digest.hash, digest.size_bytes)


class _CompactReader:
    def __init__(self) -> None:
        self.log = Log()
        self._workspace = "_main"
        self._artifacts: dict[int, _Subtree] = {}
        self._sets: dict[int, _NestedSet] = {0: _NestedSet((), ())}

    def add(self, entry: pb.Entry) -> None:
        if entry.HasField("invocation"):
            self.log.hash_function = entry.invocation.hash_function_name
            self._workspace = entry.invocation.workspace or self._workspace
        elif entry.HasField("spawn"):
            self.log.spawns.append(self._spawn(entry.spawn))
        elif entry.HasField("link_action"):
            action = entry.link_action
            if not action.input_path.startswith(("/", "../")):
                self.log.links[logged_path(action.output_path)] = logged_path(action.input_path)
        elif entry.HasField("input_set"):
            if entry.input_set.old_file_ids:
                raise InputError(_OLD)
            members = [("", number) for number in entry.input_set.input_ids]
            self._add_set(entry.id, members, entry.input_set.transitive_set_ids)
        elif entry.HasField("named_set"):
            members = [(each.name, each.id) for each in entry.named_set.entries]
            self._add_set(entry.id, members, entry.named_set.transitive_set_ids)
        elif artifact := self._artifact(entry):
            self._artifacts[entry.id] = artifact

    def _artifact(self, entry: pb.Entry) -> _Subtree | None:
        if entry.HasField("file"):
            file = _file(entry.file.path, entry.file.digest)
            return _Subtree(file.path, [file])
        if entry.HasField("link"):
            path = logged_path(entry.link.path)
            return _Subtree(path, [Artifact(path, "link", entry.link.target_path)])
        if entry.HasField("directory"):
            path = logged_path(entry.directory.path)
            files = [_file(f"{path}/{each.path}", each.digest) for each in entry.directory.files]
            return _Subtree(path, files or [Artifact(path, "empty-directory", path)], True)
        return self._runfiles(entry.runfiles) if entry.HasField("runfiles") else None

    def _add_set(self, number: int, ids: list[tuple[str, int]], children: Sequence[int]) -> None:
        if number in self._sets:
            raise InputError(f"id {number} is given to two sets")
        for child in children:
            _earlier(self._sets, child)
        members = [(name, _earlier(self._artifacts, each)) for name, each in ids]
        self._sets[number] = _NestedSet(members, list(children), len(self.log.groups))
        self.log.groups.append([entry for _, artifact in members for entry in artifact.entries])

    def _sets_below(self, top: int) -> Iterator[_NestedSet]:
        """Each set at or below `top` once, children first, which is the order of precedence."""
        seen, path = {top}, [(top, iter(_earlier(self._sets, top).children))]
        while path:
            number, children = path[-1]
            child = next((each for each in children if each not in seen), None)
            if child is None:
                path.pop()
                yield self._sets[number]
            else:
                seen.add(child)
                path.append((child, iter(self._sets[child].children)))

    def _members(self, top: int) -> Iterator[tuple[str, _Subtree]]:
        return (member for each in self._sets_below(top) for member in each.members)

    def _runfiles(self, tree: pb.Runfiles) -> _Subtree:
        """Where two things claim one path, the later in this function wins, as in Bazel."""
        root, workspace = logged_path(tree.path), self._workspace
        placed: dict[str, _Subtree] = {}

        def place(short: str, artifact: _Subtree) -> None:
            for name in runfiles_paths(short, workspace, tree.legacy_external_runfiles):
                placed[name] = artifact

        empty = _Subtree("", [Artifact("", "empty-file")])
        for name, artifact in self._members(tree.symlinks_id):
            place(name, artifact)
        for _, artifact in self._members(tree.input_set_id):
            place(short_path(artifact.path), artifact)
        for name in tree.empty_files:
            # Bazel 7 logs `external/repo/__init__.py` for what is `../repo/__init__.py`.
            place(short_path(name), empty)
        placed.update(self._members(tree.root_symlinks_id))
        if tree.HasField("repo_mapping_manifest"):
            mapping = _file(repo_mapping_of(root), tree.repo_mapping_manifest.digest)
            placed["_repo_mapping"] = _Subtree(mapping.path, [mapping])
        has_workspace = any(name.startswith(f"{workspace}/") for name in placed)
        if not has_workspace and not tree.legacy_external_runfiles:
            place(".runfile", empty)
        entries = [
            entry
            for name, artifact in placed.items()
            for entry in artifact.moved(logged_path(f"{root}/{name}"))
        ]
        return _Subtree(root, entries, True)

    def _spawn(self, logged: pb.Spawn) -> LoggedSpawn:
        tools = self._members(logged.tool_set_id if "worker" in logged.runner else 0)
        spawn = LoggedSpawn(
            argv=list(logged.args),
            env={variable.name: variable.value for variable in logged.env_vars},
            mnemonic=logged.mnemonic,
            label=logged.target_label,
            timeout_millis=logged.timeout_millis,
            remotable=logged.remotable,
            failed=bool(logged.status or logged.exit_code),
            inputs=[each.group for each in self._sets_below(logged.input_set_id) if each.members],
            tools=[artifact.path for _, artifact in tools],
        )
        for output in logged.outputs:
            if output.invalid_output_path:
                spawn.unmade.append(logged_path(output.invalid_output_path))
            elif not output.output_id:
                raise InputError(_OLD)
            else:
                artifact = _earlier(self._artifacts, output.output_id)
                paths = spawn.output_dirs if artifact.is_directory else spawn.outputs
                paths.append(artifact.path)
                spawn.made += artifact.entries
        return spawn
