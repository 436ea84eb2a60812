"""From a manifest (the `inputs` map of a spawn file) to an input tree."""

import os
from collections.abc import Collection, Iterable, Mapping
from typing import Any

from spawnfs.base import limits
from spawnfs.base.errors import InputError, quote, suggestion
from spawnfs.base.paths import all_legal, all_tidy, encoded, host_path, relative_to, view_path
from spawnfs.vfs.plain_tree import Earlier, plain_tree
from spawnfs.vfs.tree import BASE, Content, Dir, File, Node, Shared, Symlink, Tree, TreeBuilder

_OPTIONS = {
    "file": ("digest", "executable", "writable"),
    "tree": ("writable",),
    "symlink": (),
    "empty": ("executable",),
    "content": ("executable",),
}
_FIELDS = {*_OPTIONS, "digest", "executable", "writable"}


def check_fields(given: Iterable[object], known: Collection[str]) -> None:
    for name in given:
        if name not in known:
            raise InputError(f"unknown field {quote(name)} ({suggestion(name, sorted(known))})")


def text(value: object, what: str) -> str:
    """`value` as a string that can go to the kernel. msgpack may carry it as raw bytes."""
    if isinstance(value, os.PathLike):
        value = os.fspath(value)
    if isinstance(value, bytes):
        value = value.decode(errors="surrogateescape")
    if not isinstance(value, str):
        raise InputError(f"{what} must be a string, not {quote(value)}")
    encoded(value)
    return value if type(value) is str else "".join(value)  # `marshal` takes no subclass.


def build_tree(
    manifest: object, root: str, *, shared: bool = False, writable: bool = False,
    earlier: Earlier | None = None,
) -> Dir:  # fmt: skip
    """The tree for `manifest`, whose relative backing paths start at `root`.

    `shared` makes it an input set. `writable` permits writable mappings. Trees that are built with
    one `earlier` must have one root, and may share directories.
    """
    if isinstance(manifest, Mapping):
        paths, sources = list(manifest), list(manifest.values())
    elif isinstance(manifest, list | tuple):
        paths = sources = list(manifest)
    else:
        raise InputError(f"must be an object or an array of paths, not {quote(manifest)}")
    if len(paths) > limits.INPUTS:
        raise InputError(f"has {len(paths):,} entries; the limit is {limits.INPUTS:,}")

    prefix = root.rstrip("/") + "/"
    is_list, are_text = sources is paths, set(map(type, paths)) <= {str}
    plain = is_list or _are_plain(sources)
    is_simple = plain and are_text and all_legal(paths)
    if is_simple and (tree := plain_tree(paths, sources, prefix, shared, earlier)) is not None:
        return tree

    if not (are_text and all_tidy(paths) and _all_relative(paths)):
        plain = _are_plain(sources) if is_list else plain
        paths = [text(path, "a view path") for path in paths]
        paths = [view_path(relative_to(path, root) if is_list else path) for path in paths]
    nodes: list[Node]
    if plain:
        nodes = [source if source[0] == "/" else prefix + source for source in sources]
    else:
        nodes = [_node(p, s, root, writable) for p, s in zip(paths, sources, strict=True)]
    builder = TreeBuilder()
    builder.add(zip(paths, nodes, strict=True))
    return _share(builder.tree) if shared else builder.tree


def _are_plain(sources: list[Any]) -> bool:
    return set(map(type, sources)) <= {str} and all_tidy(sources)


def _all_relative(paths: list[str]) -> bool:
    return "\0/" not in "\0" + "\0".join(paths)


def _share(tree: Dir) -> Shared:
    pending = [root := Shared(tree)]
    while pending:
        entries = pending.pop()
        for name, node in entries.items():
            if type(node) is dict:
                entries[name] = below = Shared(node)
                pending.append(below)
            elif type(node) is Tree:
                entries[name] = Tree(node.path, shared=True)
    return root


def _node(path: str, source: object, root: str, may_write: bool) -> Node:
    try:
        if isinstance(source, str | bytes | os.PathLike):
            return host_path(text(source, "a backing path"), root)
        if not isinstance(source, Mapping):
            raise InputError(f"must be a backing path or an object, not {quote(source)}")
        return _described(source, root, may_write)
    except InputError as error:
        raise InputError(f"{quote(path or BASE)}: {error}") from None


def _described(source: Mapping[object, object], root: str, may_write: bool) -> Node:
    check_fields(source, _FIELDS)
    kinds = [kind for kind in _OPTIONS if kind in source]
    if len(kinds) != 1:
        raise InputError(f"needs exactly one of {', '.join(map(repr, _OPTIONS))}")
    kind, value = kinds[0], source[kinds[0]]
    for name in source:
        if name != kind and name not in _OPTIONS[kind]:
            raise InputError(f"{name!r} does not go with {kind!r}")
    executable, writable = _flag(source, "executable"), bool(_flag(source, "writable"))
    if writable and not may_write:
        raise InputError("'writable' is for `spawnfs view`; a spawn never writes to its sources")

    if kind == "file":
        digest = source.get("digest")
        digest = None if digest is None else text(digest, "'digest'") or None
        return File(host_path(text(value, "'file'"), root), digest, executable, writable)
    if kind == "tree":
        return Tree(host_path(text(value, "'tree'"), root), writable)
    if kind == "symlink":
        target = text(value, "'symlink'")
        if not 0 < len(encoded(target)) <= limits.PATH_BYTES:
            raise InputError(f"'symlink' must be 1 to {limits.PATH_BYTES} bytes long")
        return Symlink(target)
    if kind == "empty":
        if value is not True:
            raise InputError("'empty' must be true")
        return Content(b"", bool(executable))
    if isinstance(value, str):
        try:
            value = value.encode("utf-8", "surrogateescape")
        except UnicodeEncodeError:
            raise InputError("'content' holds half of a surrogate pair") from None
    if not isinstance(value, bytes):
        raise InputError(f"'content' must be a string, not {quote(value)}")
    return Content(value, bool(executable))


def _flag(source: Mapping[object, object], name: str) -> bool | None:
    value = source.get(name)
    if value is not None and not isinstance(value, bool):
        raise InputError(f"{name!r} must be true or false, not {quote(value)}")
    return value
