"""From a list of mappings to an input tree, by the rules of sandboxfs.

A mapping inside a mapped directory merges with the entries on disk, and missing parents become
read-only directories. The mount point is `off_limits`: it is left out of any mapping that holds it.
"""

import collections
import contextlib
import os
import stat
from collections.abc import Sequence
from typing import TypeAlias

from spawnfs.base.errors import InputError, quote
from spawnfs.base.paths import all_tidy, host_path, view_path
from spawnfs.frontends.sandboxfs.protocol import Mapping, check_count
from spawnfs.frontends.sandboxfs.wording import bare, quoted
from spawnfs.vfs.backing import Resolver
from spawnfs.vfs.tree import BASE, Dir, File, Node, Tree

Target: TypeAlias = str | File
"""What one mapping shows: read-only if it is a plain path."""

# Listing this many bytes of a directory costs about as much as asking for one name in it.
_BYTES_PER_STAT = 256


class Prefixes:
    """Numbered directories that shorten paths. They last as long as the process."""

    def __init__(self) -> None:
        self._known: dict[int, str] = {}

    def register(self, given: dict[str, str]) -> None:
        """All of them, or none."""
        new: dict[int, str] = {}
        for key, path in given.items():
            if not (key.isascii() and key.isdigit() and len(key) <= 10 and int(key)):
                raise InputError(f"Bad prefix number {quote(key)}: it must be from 1 to 9999999999")
            if not path.startswith("/"):
                raise InputError(f"prefix {key}: path {quoted(path)} is not absolute")
            path = host_path(path, "/").rstrip("/") + "/"
            old = self._known.get(int(key)) or new.setdefault(int(key), path)
            if old != path:
                raise InputError(
                    f"Prefix {key} already had path {bare(old)} and cannot become {bare(path)}"
                )
        check_count(len(self._known) + len(new), "prefixes")
        self._known.update(new)

    def expand(self, number: int, path: str) -> str:
        if number == 0:
            if path[:1] != "/":
                raise InputError(f"path {quoted(path)} is not absolute, and has no prefix")
            return path
        if number not in self._known:
            raise InputError(f"Prefix {quote(number)} does not exist, but {quoted(path)} uses it")
        if path[:1] == "/":
            raise InputError(f"Suffix {bare(path)} must be relative, as it has prefix {number}")
        return self._known[number] + path


def check_mount_root(mappings: Sequence[Mapping], off_limits: frozenset[str]) -> None:
    """A sandbox may be a single file, but the mount point may not."""
    if mappings and set(mappings[0].path.split("/")) <= {"", "."}:
        target = host_path(mappings[0].underlying_path, "/")
        status = _status(target, Resolver(off_limits), "Failed to map root: stat")
        if not stat.S_ISDIR(status.st_mode):
            raise InputError(f"Failed to map root: {quoted(target)} is not a directory")


def build_tree(
    mappings: Sequence[Mapping],
    prefixes: Prefixes,
    off_limits: frozenset[str],
    onto: Dir | Target | None = None,
) -> Dir | Target:
    """A tree, or the target if `/` is mapped to something other than a directory.

    `onto` is an earlier result, which the new one includes. An error is about the first mapping
    that cannot be applied.
    """
    check_count(len(mappings), "mappings")
    paths = [prefixes.expand(m.path_prefix, m.path).lstrip("/") for m in mappings]
    targets = [prefixes.expand(m.underlying_path_prefix, m.underlying_path) for m in mappings]
    if not all_tidy(paths):
        paths = [path and _tidy(path) for path in paths]
    if not all_tidy(targets):
        targets = [host_path(target, "/") for target in targets]
    resolver = Resolver(off_limits)
    unusable = _unusable(targets, resolver)
    builder = _MappingTreeBuilder(resolver, onto)
    for path, target, mapping in zip(paths, targets, mappings, strict=True):
        try:
            builder.add(path, File(target, writable=True) if mapping.writable else target)
            if target in unusable:
                raise InputError(unusable[target])
        except InputError as error:
            access = "read/write" if mapping.writable else "read-only"
            raise InputError(
                f"Cannot map '/{bare(path)} -> {bare(target)} ({access})': {error}"
            ) from None
    return {} if builder.root is None else builder.root


def _tidy(path: str) -> str:
    if ".." in path.split("/"):
        raise InputError(f"path {quoted('/' + path)} is not normalized: it has a '..' component")
    return view_path(path)


def _status(target: str, resolver: Resolver, what: str = "Stat") -> os.stat_result:
    try:
        return resolver.resolve(target, follow=False)[1]
    except OSError as error:
        raise InputError(f"{what} failed for {quoted(target)}: {error.strerror}") from None


def _unusable(targets: list[str], resolver: Resolver) -> dict[str, str]:
    """The targets that cannot be mapped, each with the cause.

    One listing answers for many, where that is cheaper than asking for each.
    """
    causes = {}
    wanted = collections.defaultdict(list)
    for target in targets:
        above, _, name = target.rpartition("/")
        wanted[above].append(name)
    guarded = {path.rpartition("/")[0] for path in resolver.off_limits}
    for above, names in wanted.items():
        listed: set[str] = set()
        if len(names) > 8:
            with contextlib.suppress(OSError):
                real = resolver.directory(above)
                size = os.lstat(real or "/").st_size
                if real not in guarded and size <= _BYTES_PER_STAT * len(names):
                    listed.update(os.listdir(real or "/"))
        for name in names:
            if name not in listed:
                try:
                    _status(f"{above}/{name}", resolver)
                except InputError as error:
                    causes[f"{above}/{name}"] = str(error)
    return causes


class _MappingTreeBuilder:
    """Mappings apply in order: a later one may go inside an earlier one, but never over it.

    It copies each directory of `onto` that it adds to, so a refusal leaves that tree as it was.
    """

    def __init__(self, resolver: Resolver, onto: Dir | Target | None) -> None:
        self._resolver = resolver
        self.root = self._onto = onto
        self._directories: dict[str, Dir] = {}

    def add(self, path: str, source: Target) -> None:
        if not path:
            self._add_root(source)
            return
        above, _, name = path.rpartition("/")
        entries = self._directories.get(above) or self._directory(above)
        if name in entries:
            existing = entries[name]
            if isinstance(existing, dict) and BASE not in existing:
                raise InputError("it holds an earlier mapping, so list it first: Already mapped")
            raise InputError("Already mapped")
        entries[name] = source

    def _add_root(self, source: Target) -> None:
        if self.root is not self._onto:
            raise InputError("Root can be mapped at most once, so list it first")
        if self.root is not None:
            raise InputError("the sandbox exists: Already mapped")
        tree = self._as_tree(source)
        if tree is None:
            self.root = source
        else:
            self.root = self._directories[""] = {BASE: tree}

    def _directory(self, path: str) -> Dir:
        entries = self._directories.get(path)
        if entries is None:
            if path:
                above, _, name = path.rpartition("/")
                parent = self._directory(above)
                entries = parent[name] = self._opened(path, parent.get(name))
            else:
                entries = self.root = self._opened(path, self.root)
            self._directories[path] = entries
        return entries

    def _opened(self, path: str, node: "Node | None") -> Dir:
        """A new directory that shows what `node` does, for more mappings to go in."""
        if not isinstance(node, str | File):
            return dict(node) if isinstance(node, dict) else {}
        tree = self._as_tree(node)
        if tree is None:
            raise InputError(f"{quoted('/' + path)} is not a directory: Already mapped")
        return {BASE: tree}

    def _as_tree(self, source: Target) -> Tree | None:
        target = source if isinstance(source, str) else source.path
        if not stat.S_ISDIR(_status(target, self._resolver).st_mode):
            return None
        return Tree(target, writable=isinstance(source, File))
