"""From a list of mappings to an input tree, by the rules of sandboxfs."""

import collections
import contextlib
import os
import stat
from collections.abc import Sequence

from spawnfs.base.errors import InputError, quote
from spawnfs.base.paths import all_tidy, host_path, view_path
from spawnfs.frontends.sandboxfs.protocol import Mapping, check_count
from spawnfs.vfs.backing import Resolver
from spawnfs.vfs.tree import BASE, Dir, File, Tree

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
                raise InputError(f"prefix {quote(key)} must be a number from 1 to 9999999999")
            if not path.startswith("/"):
                raise InputError(f"prefix {key} must be an absolute path, not {quote(path)}")
            path = host_path(path, "/").rstrip("/") + "/"
            old = self._known.get(int(key)) or new.setdefault(int(key), path)
            if old != path:
                raise InputError(f"prefix {key} is {quote(old)} and cannot become {quote(path)}")
        check_count(len(self._known) + len(new), "prefixes")
        self._known.update(new)

    def expand(self, number: int, path: str) -> str:
        if number == 0:
            if path[:1] != "/":
                raise InputError(f"path {quote(path)} is not absolute, and has no prefix")
            return path
        if number not in self._known:
            raise InputError(f"prefix {quote(number)}, used for {quote(path)}, is not registered")
        if path[:1] == "/":
            raise InputError(f"path {quote(path)} has prefix {number}, so it must be relative")
        return self._known[number] + path


def build_tree(mappings: Sequence[Mapping], prefixes: Prefixes, off_limits: frozenset[str]) -> Dir:
    check_count(len(mappings), "mappings")
    paths = [prefixes.expand(m.path_prefix, m.path).lstrip("/") for m in mappings]
    targets = [prefixes.expand(m.underlying_path_prefix, m.underlying_path) for m in mappings]
    if not all_tidy(paths):
        paths = [path and view_path(path) for path in paths]
    if not all_tidy(targets):
        targets = [host_path(target, "/") for target in targets]
    resolver = Resolver(off_limits)
    _check_targets(targets, resolver)
    builder = _Builder(resolver)
    for path, target, mapping in zip(paths, targets, mappings, strict=True):
        builder.add(path, File(target, writable=True) if mapping.writable else target)
    return builder.tree


def _status(target: str, resolver: Resolver) -> os.stat_result:
    try:
        return resolver.resolve(target, follow=False)[1]
    except OSError as error:
        raise InputError(f"cannot map {quote(target)}: {error.strerror}") from None


def _check_targets(targets: list[str], resolver: Resolver) -> None:
    """Each must exist. One listing answers for many, where that is cheaper than asking for each."""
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
                _status(f"{above}/{name}", resolver)


class _Builder:
    """Mappings apply in order: a later one may go inside an earlier one, but never over it."""

    def __init__(self, resolver: Resolver) -> None:
        self.tree: Dir = {}
        self._directories = {"": self.tree}
        self._resolver = resolver

    def add(self, path: str, source: str | File) -> None:
        above, _, name = path.rpartition("/")
        entries = self._directories.get(above) or self._directory(above)
        if name in entries or (not name and entries):
            existing = entries[name] if name else entries
            if isinstance(existing, dict) and BASE not in existing:
                raise InputError(
                    f"{quote('/' + path)} is already mapped, as the parent of an earlier mapping; "
                    "list it first"
                )
            raise InputError(f"{quote('/' + path)} is already mapped")
        if name:
            entries[name] = source
        else:
            entries[BASE] = self._as_tree(path, source)

    def _directory(self, path: str) -> Dir:
        entries = self._directories.get(path)
        if entries is None:
            above, _, name = path.rpartition("/")
            parent, entries = self._directory(above), {}
            source = parent.get(name)
            if isinstance(source, str | File):
                entries[BASE] = self._as_tree(path, source)
            parent[name] = self._directories[path] = entries
        return entries

    def _as_tree(self, path: str, source: str | File) -> Tree:
        target = source if isinstance(source, str) else source.path
        if not stat.S_ISDIR(_status(target, self._resolver).st_mode):
            raise InputError(
                f"{quote('/' + path)} has to be a directory, but {quote(target)} is not a directory"
            )
        return Tree(target, writable=isinstance(source, File))
