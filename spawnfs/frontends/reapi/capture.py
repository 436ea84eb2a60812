"""Describing an action's outputs in its ActionResult, and gathering the blobs to store."""

import os
import posixpath
import stat
from collections.abc import Callable

from spawnfs.base import limits
from spawnfs.base.cancel import Cancel
from spawnfs.base.reapi import pb
from spawnfs.base.reapi.digests import Digest, digest_field, digest_of
from spawnfs.base.reapi.messages import Code, StatusError, utf8
from spawnfs.daemon.merkle import input_at
from spawnfs.execution.remote.blobs import Blobs
from spawnfs.execution.remote.merkle import DirectoryBuilder, Node, hash_file, with_mode
from spawnfs.staging.disk import is_link_free
from spawnfs.vfs.tree import Dir, Symlink

_TREE_ONLY = 0


class Capture:
    def __init__(self, command: pb.Command, cancel: Cancel, *, stores_directories: bool) -> None:
        self._stores_directories = stores_directories
        self._command = command
        self._cancel = cancel
        self.result = pb.ActionResult()
        self.blobs: Blobs = {}

    def add(self, data: bytes) -> pb.Digest:
        digest = digest_of(data)
        self.blobs[digest] = data
        return digest_field(digest)

    def _told(self, mode: int) -> int | None:
        return stat.S_IMODE(mode) if "unix_mode" in self._command.output_node_properties else None

    def output(self, name: str, path: str, leads_to_directory: Callable[[], bool]) -> None:
        """`name` is as the Command spells it. An output that is absent is left out.

        `leads_to_directory` is asked if it is a link.
        """
        command, result = self._command, self.result
        if not is_link_free(os.path.dirname(path)) or not os.path.lexists(path):
            return
        mode = os.lstat(path).st_mode
        typed = not command.output_paths
        wants_directory = typed and name in command.output_directories
        if stat.S_ISLNK(mode):
            link = pb.OutputSymlink(path=name, target=utf8(os.readlink(path), "the link"))
            if not typed:
                result.output_symlinks.append(link)
            # Version 2.0 of the API has only these two, so they are filled in either case.
            if wants_directory if typed else leads_to_directory():
                result.output_directory_symlinks.append(link)
            else:
                result.output_file_symlinks.append(link)
        elif typed and stat.S_ISDIR(mode) != wants_directory:
            kind = "directory" if wants_directory else "file"
            raise StatusError(Code.FAILED_PRECONDITION, f"output {name!r} is not a {kind}")
        elif stat.S_ISDIR(mode):
            self._tree(name, self._directory(path, mode))
        else:
            digest = self._file(path, mode)
            self.blobs[digest] = path
            file = pb.OutputFile(
                path=name, digest=digest_field(digest), is_executable=bool(mode & 0o111)
            )
            result.output_files.append(with_mode(file, self._told(mode)))

    def _tree(self, name: str, root: Node) -> None:
        nodes = list(root.walk())
        tree = pb.Tree(root=root.data, children=[node.data for node in nodes[1:]])
        # An empty root is still a field, which as bytes it would not be.
        data = tree.SerializeToString() or b"\n\0"
        entry = pb.OutputDirectory(path=name, tree_digest=self.add(data))
        for node in nodes:
            self.blobs.update(node.files)
        is_by_root = self._command.output_directory_format != _TREE_ONLY
        if is_by_root or self._stores_directories:
            self.blobs.update((node.digest, node.data) for node in nodes)
        if is_by_root:
            entry.root_directory_digest.CopyFrom(digest_field(root.digest))
        self.result.output_directories.append(entry)

    def _file(self, path: str, mode: int) -> Digest:
        if not mode & stat.S_IRUSR:
            os.chmod(path, mode | stat.S_IRUSR)
        return hash_file(path, self._cancel)

    def _directory(self, path: str, mode: int) -> Node:
        if mode & 0o500 != 0o500:
            os.chmod(path, mode | 0o500)
        builder = DirectoryBuilder(self._told(mode))
        for name in sorted(os.listdir(path)):
            child = f"{path}/{name}"
            mode = os.lstat(child).st_mode
            if stat.S_ISLNK(mode):
                builder.link(name, os.readlink(child))
            elif stat.S_ISDIR(mode):
                builder.directory(name, self._directory(child, mode))
            else:
                digest = self._file(child, mode)
                builder.file(name, digest, child, self._told(mode), executable=bool(mode & 0o111))
        return builder.finish()


def leads_to_directory(view_path: str, written: str, inputs: Dir) -> bool:
    """For a link whose sandbox has gone. `written` holds the command's files, which hide inputs."""
    pending, passed, links = view_path.split("/")[::-1], "", 0
    while pending:
        path = posixpath.normpath(posixpath.join(passed, pending.pop()))
        on_disk, node = f"{written}/{path}", input_at(inputs, path)
        target = node.target if isinstance(node, Symlink) else None
        if os.path.lexists(on_disk):
            target = os.readlink(on_disk) if os.path.islink(on_disk) else None
            node = {} if target is None and os.path.isdir(on_disk) else None
        if target is None and isinstance(node, dict) and path != "..":
            passed = path
        elif target is None or (links := links + 1) > limits.LINKS:
            return False
        elif target.startswith("/"):
            return os.path.isdir(posixpath.join(target, *pending[::-1]))
        else:
            pending += target.split("/")[::-1]
    return True
