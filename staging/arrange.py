"""Making a Layout from what a spawn declares, and refusing declarations that clash."""

from collections.abc import Mapping, Sequence

from msgspec.structs import replace

from spawnfs.base import limits
from spawnfs.base.errors import InputError, quote, within
from spawnfs.base.paths import ancestors, is_within, outermost
from spawnfs.staging.layout import InputSet, Layout, ViewInputs, ViewOutputs, declared_at
from spawnfs.vfs.manifest import build_tree
from spawnfs.vfs.tree import ABSENT, BASE, Dir, Node, Tree, check_merge, combine, merge, nest


def build_set(name: str, inputs: object, root: str) -> InputSet:
    with within(f"input set {quote(name)}"):
        return InputSet(build_tree(inputs, root, shared=True))


def named_sets(known: Mapping[str, InputSet], names: Sequence[str]) -> list[InputSet]:
    for name in names:
        if name not in known:
            raise InputError(f"'input_sets': there is no input set {quote(name)}")
    return [known[name] for name in names]


def merge_sets(sets: Sequence[InputSet]) -> Dir:
    tree: Dir = {}
    for each in sets:
        tree = merge(tree, each.tree, probe=True)
    return tree


def arrange(
    own: Dir,
    sets: Sequence[InputSet] = (),
    outputs: Sequence[str] = (),
    output_dirs: Sequence[str] = (),
    writable_dirs: Sequence[str] = (),
    read_only_dirs: Sequence[str] = (),
    *,
    cwd: str = "",
    merged_sets: Dir | None = None,
) -> Layout:
    """Raises InputError where two inputs, or an input and an output, cannot both be."""
    shared = merge_sets(sets) if merged_sets is None else merged_sets
    if read_only_dirs:
        with within("'read_only_dirs'"):
            read_only_dirs = [""] if BASE in read_only_dirs else outermost(read_only_dirs)
            _check_read_only(read_only_dirs, shared, own)
            _check_apart(read_only_dirs, (*outputs, *output_dirs), writable_dirs)
    if cwd and not any(is_within(cwd, path) or not path for path in read_only_dirs):
        with within("'cwd'"):
            _check_start(cwd, outputs, shared, own)
        writable_dirs = [*writable_dirs, cwd]
    masks: Dir = {}
    seeds: Dir = {}
    for path in (*outputs, *output_dirs):
        node, on_disk = _input_in_either(shared, own, path)
        if node is not None:
            seeds = merge(seeds, nest(path, node))
        # A tree input may hold an earlier run's output, which must not show, let alone be written.
        if node is not None or on_disk:
            masks = merge(masks, nest(path, ABSENT))
    for path in writable_dirs:
        node, on_disk = _input_in_either(shared, own, path)
        if node is not None or on_disk:
            masks = merge(masks, nest(path, {}))
    own = merge(own, masks, probe=True)
    check_merge(shared, own)
    needed = {
        above for path in (*outputs, *output_dirs, *writable_dirs) for above in ancestors(path)
    }
    directories = sorted(needed.union(output_dirs, writable_dirs))
    inputs = ViewInputs(own, sets, shared, seeds)
    return Layout(inputs, ViewOutputs(outputs, output_dirs, directories), read_only_dirs)


def over_all_of(execroot: str, layout: Layout) -> Layout:
    """`layout`, with all else that the execroot holds showing through between its inputs."""
    inputs = layout.inputs
    rest: Dir = {} if BASE in inputs.own or BASE in inputs.shared else {BASE: Tree(execroot)}
    for path in layout.outputs.all:
        rest = merge(rest, nest(path, ABSENT))
    return replace(layout, inputs=replace(inputs, own=merge(inputs.own, rest)))


def _check_start(cwd: str, outputs: Sequence[str], shared: Dir, own: Dir) -> None:
    for output in outputs:
        if is_within(cwd, output):
            raise InputError(f"{cwd!r} would be the output {output!r}; list that in 'output_dirs'")
    if (node := _input_in_either(shared, own, cwd)[0]) is not None:
        combine(node, {}, cwd, probe=True)


def _check_read_only(paths: Sequence[str], shared: Dir, own: Dir) -> None:
    if len(paths) > limits.READ_ONLY_DIRS:
        raise InputError(
            f"has {len(paths):,} directories; the limit is {limits.READ_ONLY_DIRS}, so name one "
            "that holds several"
        )
    for path in filter(None, paths):
        met = [declared_at(tree, path) for tree in (shared, own)]
        if not any(on_disk or node is not None for node, on_disk in met):
            raise InputError(f"{path!r} is not among the inputs, and holds none")


def _check_apart(read_only: Sequence[str], outputs: Sequence[str], writable: Sequence[str]) -> None:
    fixed, made = {path or BASE for path in read_only}, set(outputs)
    for path in (*outputs, *writable):
        if around := fixed.intersection([BASE, *ancestors(path), path]):
            what = "the output" if path in made else "the writable directory"
            raise InputError(f"{around.pop()!r} holds {what} {path!r}; name directories beside it")
    for path in read_only:
        if around := made.intersection(ancestors(path)):
            raise InputError(f"{path!r} lies inside the output {around.pop()!r}")


def _input_in_either(shared: Dir, own: Dir, path: str) -> "tuple[Node | None, bool]":
    (first, in_set), (second, in_own) = declared_at(shared, path), declared_at(own, path)
    if first is not None and second is not None:
        first = combine(first, second, path, probe=True)
    return second if first is None else first, in_set or in_own
