"""The flags that `--discover` prints. With them, the command does again what it has just done."""

import os
import re
from collections.abc import Collection, Iterator

from spawnfs.base.paths import ancestors, is_within, is_within_any, outermost, with_ancestors
from spawnfs.execution.planning.plan import Task
from spawnfs.execution.spawns.result import Audit
from spawnfs.execution.tracing.accesses import Accesses, view_paths
from spawnfs.staging.disk import is_directory
from spawnfs.vfs.folder import Found

_MOST_INPUTS, _MOST_OUTPUTS = 100, 20
# What is no process id, hash or choice of `mktemp`'s: `README` and `object2`, but not `qZ3fkT`.
_PLAIN_WORD = re.compile(r"(?!.*\d{3}).{0,5}|[A-Z]?[a-z]+\d?|[A-Z]+")


class Discovery:
    """`inside` is what the command did in its view, and `outside` in the execroot itself."""

    def __init__(
        self, task: Task, declared: dict[str, Found], inside: Accesses, outside: Accesses,
        audit: Audit,
    ) -> None:  # fmt: skip
        self._task = task
        self._top = top = task.execroot.rstrip("/")
        self._declared = declared
        self._undeclared = set(audit.undeclared)
        self._read = view_paths(inside.read, top)
        self._listed = view_paths(inside.listed, top)
        self._created = view_paths(inside.created, top)
        self._written = view_paths(inside.written, top)
        self._outputs = set(task.layout.outputs.all)
        self._writes_outside = bool(outside.written)
        self._written_outside = view_paths(outside.written, top) - self._outputs

    def flags(self) -> list[str]:
        outputs = dict(self._outputs_to_add())
        in_place = {path for path, flag in outputs.items() if flag == "--output_dir"}
        new = outputs.keys() - in_place - self._read
        listed = {path for path in self._listed if path and self._unknown_entries(path)}
        inputs = _fewer(outermost({*self._undeclared - new, *listed, *in_place}))
        holders = with_ancestors([*inputs, *outputs, *self._task.layout.outputs.directories])
        trees = {*inputs, *outputs, *self._outputs}
        bare = {
            path
            for path in self._read - holders - self._declared.keys()
            if is_directory(f"{self._top}/{path}") and not is_within_any(path, trees)
        }
        innermost = sorted(bare - {above for path in bare for above in ancestors(path)})
        pairs = [
            *(("--input_link" if os.path.islink(f"{self._top}/{p}") else "-i", p) for p in inputs),
            *(("--writable_dir", path) for path in innermost),
            *((flag, path) for path, flag in sorted(outputs.items())),
        ]
        words = [word for flag, path in pairs for word in (flag, "./" * (path[0] == "-") + path)]
        return ["--sandbox_at_execroot"] * self._writes_outside + words

    def caveats(self) -> Iterator[str]:
        if "" in self._listed and self._unknown_entries("") - self._read:
            yield "the command listed the top of its view; if it needs every name there, add -i ."
        if self._writes_outside:
            yield (
                "the command wrote to the execroot by an absolute path; if that stopped it, run "
                "--discover again with these flags"
            )

    def _unknown_entries(self, directory: str) -> set[str]:
        """What a listing showed, and the spawn does not declare."""
        if is_within_any(directory, self._outputs) or not is_directory(f"{self._top}/{directory}"):
            return set()
        paths = {os.path.join(directory, name) for name in os.listdir(f"{self._top}/{directory}")}
        return paths - self._declared.keys() - self._outputs

    def _outputs_to_add(self) -> Iterator[tuple[str, str]]:
        """Each with its flag. A new directory takes `-o`: `--output_dir` would make it first, and
        then `mkdir out` fails, and `cp -r src out` makes `out/src`."""
        needed = {*self._task.layout.outputs.directories, *self._declared}
        new = {
            path for path in self._created - needed if not os.path.lexists(f"{self._top}/{path}")
        }
        groups: dict[str, set[str]] = {}
        for path in self._written | self._written_outside:
            whole = next((each for each in ancestors(path) if each in new), path)
            groups.setdefault(whole.partition("/")[0], set()).add(whole)
        for paths in groups.values():
            unsure = set(filter(self._may_not_recur, paths))
            holder = os.path.commonpath([os.path.dirname(path) for path in paths])
            is_free = holder and not any(is_within(each, holder) for each in self._outputs)
            is_better_whole = unsure or len(paths) > _MOST_OUTPUTS
            if is_free and is_better_whole and is_directory(f"{self._top}/{holder}"):
                yield holder, "--output_dir"
            else:
                yield from ((p, "--optional_output" if p in unsure else "-o") for p in paths)

    def _may_not_recur(self, path: str) -> bool:
        name = os.path.basename(path)
        is_named = any(name in word for word in self._task.spawn.argv)
        is_odd = not all(map(_PLAIN_WORD.fullmatch, re.findall(r"[0-9A-Za-z]+", name)))
        return is_odd and not is_named and not os.path.lexists(f"{self._top}/{path}")


def _fewer(paths: Collection[str]) -> list[str]:
    """While they are too many to read, the largest groups become the directories that hold them."""
    groups: dict[str, list[str]] = {}
    for path in paths:
        groups.setdefault(path.partition("/")[0], []).append(path)
    kept, count = [], len(paths)
    for group in sorted(groups.values(), key=len, reverse=True):
        is_merged = count > _MOST_INPUTS
        kept += [os.path.commonpath(group)] if is_merged else group
        count -= (len(group) - 1) * is_merged
    return sorted(kept)
