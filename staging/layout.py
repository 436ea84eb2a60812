"""What a stager is asked to build. All paths here are tidy view paths, such as `src/a.c`."""

import functools
from collections.abc import Mapping, Sequence
from typing import Literal, NamedTuple, TypeAlias

from msgspec import Struct, field

from spawnfs.base.errors import InputError
from spawnfs.base.paths import is_within
from spawnfs.base.umask import PLAIN_UMASK
from spawnfs.daemon import wire
from spawnfs.staging.disk import status_of
from spawnfs.vfs.folder import directory_mode
from spawnfs.vfs.tree import BASE, Dir, Node, label, merge


class InputSet(Struct, eq=False, dict=True):
    """Inputs that many spawns share. They are checked once for each batch, and then watched."""

    tree: Dir
    merkle: tuple[str, ...] | None = None
    """Where the daemon can read the same tree, as in `DefineSet`."""
    is_watched: bool = True
    """False for a `Repeat`, which is checked for every spawn."""

    @functools.cached_property
    def id(self) -> str:
        import hashlib

        digest = hashlib.sha256(wire.pack(self.merkle or self.tree)).hexdigest()
        return digest if self.is_watched else f"{digest}-own"


class Repeat(NamedTuple):
    """A directory that several spawns have among their own inputs."""

    entries: Dir
    as_set: InputSet


Repeats: TypeAlias = dict[str, "Repeat | Repeats"]
"""Those of a batch, at their places in a tree."""


def without_repeats(tree: Dir, repeats: Repeats) -> tuple[Dir, list[InputSet]]:
    """Two parts that merge to `tree` again."""
    if not repeats:
        return tree, []
    rest, parts = tree.copy(), []
    for name in sorted(tree.keys() & repeats.keys()):
        node, known = tree[name], repeats[name]
        if isinstance(known, Repeat) and node is known.entries:
            del rest[name]
            parts.append(known.as_set)
        elif isinstance(known, dict) and type(node) is dict:
            rest[name], below = without_repeats(node, known)
            parts += below
    return rest, parts


class Place(NamedTuple):
    """A directory of a view that covers one of the host's, as its root may cover `/project`."""

    view_path: str
    host_path: str


class ViewInputs(Struct, eq=False):
    own: Dir = {}
    sets: Sequence[InputSet] = ()
    shared: Dir = {}
    """The sets, merged."""
    seeds: Dir = {}
    """Inputs at or inside an output, as for `sed -i a`. The command gets copies, which can land."""
    batch: str | None = None
    """The sets are checked anew for each value, and when they change; with None, every time."""
    repeats: Repeats = {}

    @property
    def tree(self) -> Dir:
        """All but the seeds. Not kept, as each spawn would hold a copy of its sets' directories."""
        return merge(self.shared, self.own)

    @property
    def set_ids(self) -> tuple[str, ...]:
        return tuple(each.id for each in self.sets)

    def seed_at(self, output: str) -> "Node | None":
        return declared_at(self.seeds, output)[0]


class ViewOutputs(Struct):
    files: Sequence[str] = ()
    """The outputs that do not exist when the command starts."""
    trees: Sequence[str] = ()
    """A spawn's `output_dirs`."""
    directories: Sequence[str] = ()
    """All that must exist when the command starts, parents first: `out` for `out/a.o`."""
    edited: Sequence[str] = ()
    """The outputs whose seed is the very file that they will replace."""

    @property
    def all(self) -> tuple[str, ...]:
        return (*self.files, *self.trees)


class Exposure(Struct, frozen=True):
    """How the backend shows a view, and so what the stager must guard against for itself."""

    host_is_writable: bool = True
    """Whether the command could write through a link to an input's source."""
    seals: bool = False
    """Whether `read_only_dirs` are mounted read-only. If not, the view must notice a write."""
    places: Sequence[Place] = ()
    """Empty if the view is shown at a path of the backend's own."""
    link_prefix: str = ""
    """Where a place covers `/project/a.c`, a link reaches it at this prefix plus that path."""


class Layout(Struct, eq=False):
    """`arrange` makes the first three fields from a spawn, and a strategy sets the last two."""

    inputs: ViewInputs = field(default_factory=ViewInputs)
    outputs: ViewOutputs = field(default_factory=ViewOutputs)
    read_only_dirs: Sequence[str] = ()
    """None lies in another, and the root is ''."""
    umask: int = PLAIN_UMASK
    """The command's. The directories that are made for it have it too."""
    execroot: str | None = None
    """If set, the root and the outputs' parents have the modes that they have there."""
    modes: Mapping[str, int] = {}
    """By directory, the modes that a Merkle tree gives in place of those. The root is ''."""
    exposure: Exposure = Exposure()
    tracing: Literal["lookups", "reads"] | None = None
    """What the view notes: each name that is asked for, or also each file that is read."""

    @property
    def read_only_prefixes(self) -> tuple[str, ...]:
        """Each is '' or 'a/b/'."""
        return tuple(path and f"{path}/" for path in self.read_only_dirs)

    def mode_of(self, directory: str) -> int:
        """The mode of a directory that is made for the command. An output tree starts anew."""
        mode = self.modes.get(directory, 0o777 & ~self.umask)
        if self.execroot and not any(is_within(directory, each) for each in self.outputs.trees):
            status = status_of(f"{self.execroot}/{directory}/")
            mode = status.st_mode if status else mode
        return directory_mode(mode)


def declared_at(tree: Dir, path: str) -> "tuple[Node | None, bool]":
    """The input declared at `path`, and whether a directory on disk reaches there."""
    node: Node | None = tree
    on_disk = False
    for name in path.split("/"):
        if node is None or isinstance(node, str):
            return None, on_disk or node is not None
        if not isinstance(node, dict):
            raise InputError(f"{path!r} lies inside an input that is no directory: {label(node)}")
        on_disk = on_disk or BASE in node
        node = node.get(name)
    return node, on_disk
