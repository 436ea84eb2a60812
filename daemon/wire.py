"""The daemon's protocol, as docs/protocol.md gives it. No I/O here."""

from typing import Any, Literal, TypeAlias, cast

import msgpack
import msgspec
from msgspec import Struct

from spawnfs.base import framing, limits
from spawnfs.base.errors import InputError, quote
from spawnfs.base.paths import all_legal, all_tidy, check_name, encoded, host_path
from spawnfs.vfs.tree import BASE, Dir, File, Node, Shared, Source, Symlink, Tree

VERSION = 1
REVISION = 4
"""Grows when the daemon gains a field or a behaviour that our own client relies on."""
Message: TypeAlias = dict[str, Any]
Filesystem: TypeAlias = Literal["fuse-cached", "fuse-direct", "fuse"]


class Request(Struct, tag_field="op", forbid_unknown_fields=True):
    pass


class Hello(Request, tag="hello", forbid_unknown_fields=False):
    version: int
    companion: bool = False
    """The client lives as long as the daemon does, and does not keep it from going idle."""
    spread: bool = False
    """The client will make one view at a time, in whichever daemon the reply names."""


class Stop(Request, tag="stop", forbid_unknown_fields=False):
    if_idle: bool = False


class GetStatus(Request, tag="status"):
    pass


class EnsureMount(Request, tag="mount"):
    filesystem: Filesystem


class DefineSet(Request, tag="define_set"):
    id: str
    tree: Any = None
    merkle: tuple[str, ...] | None = None
    """In place of `tree`: a directory of blobs, a root's hash, and perhaps a file of places."""
    watched: bool = True
    """False has it checked against the disk for every view, as a view's own tree is."""


class CreateView(Request, tag="create_view", omit_defaults=True):
    filesystem: Filesystem
    tree: Any
    sets: tuple[str, ...] = ()
    batch: str | None = None
    scratch: str | None = None
    audit: bool = False
    id: str | None = None
    """Names a view that any connection can list and destroy, and that outlasts this one."""
    record: bool = False
    owned: bool = False
    """With `id`: it goes when this connection closes after all."""


class ChangeView(Request, tag="change_view"):
    view: str
    tree: Any
    sets: tuple[str, ...] = ()


class CheckView(Request, tag="check_view"):
    view: str


class DestroyView(Request, tag="destroy_view"):
    view: str


class ListViews(Request, tag="list_views"):
    pass


AnyRequest: TypeAlias = (
    Hello | Stop | GetStatus | EnsureMount | DefineSet
    | CreateView | ChangeView | CheckView | DestroyView | ListViews
)  # fmt: skip

_REQUESTS = {kind.__struct_config__.tag: kind for kind in AnyRequest.__args__}
_SOURCES = {kind.__struct_config__.tag: kind for kind in Source.__subclasses__()}


def _plain(value: object) -> object:
    if isinstance(value, Source):
        return (value.__struct_config__.tag, *msgspec.structs.astuple(value))
    if isinstance(value, Request):
        return {"op": value.__struct_config__.tag, **msgspec.structs.asdict(value)}
    if isinstance(value, set | frozenset):
        return sorted(value)
    raise TypeError(f"cannot send a {type(value).__name__}")


def pack(value: object) -> bytes:
    """File names are bytes, so strings may hold bytes that are not UTF-8."""
    try:
        return msgspec.msgpack.encode(value)  # In a quarter of the time, but only for UTF-8.
    except UnicodeEncodeError:
        packed: bytes = msgpack.packb(value, default=_plain, unicode_errors="surrogateescape")
        return packed


def frame(message: Request | Message) -> bytes:
    return framing.frame(pack(message))


def unpack(body: bytes | bytearray, *, longest_array: int = limits.INPUTS) -> Message:
    # One byte can stand for a whole container, so the size alone does not bound memory.
    room = 2 * limits.INPUTS

    def counted(container: Any) -> Any:
        nonlocal room
        room -= 1 + (len(container) if type(container) is dict else len(container) >> 3)
        if room < 0:
            raise InputError(f"a message holds more than {limits.INPUTS:,} inputs")
        return container

    hook = counted if len(body) > room else None
    try:
        message = msgpack.unpackb(
            body,
            use_list=False,
            unicode_errors="surrogateescape",
            max_map_len=limits.INPUTS,
            max_array_len=longest_array,
            max_ext_len=0,
            object_hook=hook,
            list_hook=hook,
        )
    except (ValueError, TypeError, OverflowError, msgpack.UnpackException) as error:
        raise InputError(f"a message is not valid msgpack: {str(error) or 'malformed'}") from None
    if not isinstance(message, dict):
        raise InputError("a message must be a map")
    return message


def decode_request(body: bytes | bytearray) -> AnyRequest:
    message = unpack(body, longest_array=1 << 16)
    op = message.get("op")
    kind = _REQUESTS.get(op) if isinstance(op, str) else None
    if kind is None:
        raise InputError(f"unknown op {quote(op)}")
    try:
        request: AnyRequest = msgspec.convert(message, kind)
    except (msgspec.ValidationError, UnicodeError) as error:
        raise InputError(f"bad {op} request: {str(error)[:300]}") from None
    return request


def decode_source(value: object) -> Node:
    tag = value[0] if isinstance(value, tuple) and value else None
    kind = _SOURCES.get(tag) if isinstance(tag, str) else None
    if kind is None:
        raise InputError(f"{quote(value)} is not an input")
    try:
        return cast("File", msgspec.convert(value, kind, builtin_types=(bytes,)))
    except (msgspec.ValidationError, UnicodeError) as error:
        raise InputError(f"bad {tag} input: {str(error)[:300]}") from None


class TreeDecoder:
    """Checks a tree from the wire, a level at a time, with no call for each plain input."""

    def __init__(self, *, shared: bool = False, writable: bool = False) -> None:
        self._shared = shared
        self._writable = writable
        self.count = 0

    def decode(self, value: object) -> Dir:
        names: list[Any] = []
        paths: list[str] = []
        if not isinstance(value, dict):
            raise InputError("a tree must be a map")
        tree = Shared(value) if self._shared else value
        level = [tree]
        for _ in range(limits.PATH_DEPTH + 1):
            if not (level := self._level(level, names, paths)):
                break
        else:
            raise InputError(f"a tree is deeper than {limits.PATH_DEPTH} levels")
        if self.count > limits.INPUTS + limits.INPUTS // 2:
            raise InputError(f"a tree holds more than {limits.INPUTS:,} inputs")
        if not (set(map(type, names)) <= {str} and all_tidy(names) and "/" not in "".join(names)):
            for name in names:
                check_name(name)
        # If the least and the greatest path start with a slash, so do all between them.
        if paths and not (all_legal(paths) and min(paths)[:1] == max(paths)[:1] == "/"):
            for path in paths:
                if not path.startswith("/"):
                    raise InputError(f"backing path {quote(path)} is not absolute")
                host_path(path, "/")
        return tree

    def _level(self, level: list[Dir], names: list[Any], paths: list[str]) -> list[Dir]:
        """Takes the directories of one depth, and returns those of the next."""
        here = [name for entries in level for name in entries]
        nodes = [node for entries in level for node in entries.values()]
        self.count += len(here)
        kinds = set(map(type, nodes))
        if not kinds <= {str, dict} or BASE in here:
            for entries in level:
                self._sources(entries, paths)
            here = [name for name in here if name != BASE]
        names += here
        paths += [node for node in nodes if type(node) is str]
        if dict not in kinds:
            return []
        if not self._shared:
            return [node for node in nodes if type(node) is dict]
        below: list[Dir] = []
        for entries in level:
            for name, node in entries.items():
                if type(node) is dict:
                    entries[name] = shared = Shared(node)
                    below.append(shared)
        return below

    def _sources(self, entries: Dir, paths: list[str]) -> None:
        for name, node in entries.items():
            if type(node) is not str and type(node) is not dict:
                node = entries[name] = self._source(node, paths)
            if (name == BASE) != isinstance(node, Tree):
                raise InputError(
                    f"a tree input goes under the name {BASE!r}, and nothing else does"
                )

    def _source(self, value: object, paths: list[str]) -> Node:
        source = decode_source(value)
        if isinstance(source, File | Tree):
            paths.append(source.path)
            if source.writable and not self._writable:
                raise InputError("only a view with an id may have writable mappings")
        if isinstance(source, Symlink) and not 0 < len(encoded(source.target)) <= limits.PATH_BYTES:
            raise InputError(f"a link's target must be 1 to {limits.PATH_BYTES} bytes long")
        if isinstance(source, Tree):
            return Tree(source.path, source.writable, self._shared)
        return source
