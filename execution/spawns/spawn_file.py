"""The spawn file: from its documents to a batch, and the checks on each spawn's fields."""

import dataclasses
import os
from collections.abc import Mapping
from typing import Any

from spawnfs.base.errors import InputError, quote, within
from spawnfs.base.paths import relative_to, view_path
from spawnfs.execution.spawns.spawn import Batch, CheckedSpawn, Spawn
from spawnfs.vfs.manifest import check_fields, text

_FIELDS = [field.name for field in dataclasses.fields(Spawn)]
_LONGEST_TIMEOUT = 1e9


def spawn_label(spawn_id: object, index: int) -> str:
    return f"spawn {quote(spawn_id)}" if isinstance(spawn_id, str) else f"spawn {index + 1}"


def load(path: str | os.PathLike[str]) -> Batch:
    """Reads a spawn file, or standard input for `-`."""
    from spawnfs.execution.spawns.documents import read_documents, source_name

    return parse(read_documents(path), source_name(path))


def parse(documents: list[Any], source: str = "") -> Batch:
    entries: list[object] = []
    sets: dict[str, Any] = {}
    with within(source):
        for document in documents:
            if _is_batch(document):
                check_fields(document, ("input_sets", "spawns"))
                _add_sets(sets, document.get("input_sets") or {})
                document = document.get("spawns", [])
                if not isinstance(document, list):
                    raise InputError(f"'spawns' must be an array, not {quote(document)}")
            entries += document if isinstance(document, list) else [document]
        return Batch([_spawn(entry, index) for index, entry in enumerate(entries)], sets, source)


def _is_batch(document: object) -> bool:
    if not isinstance(document, dict) or "argv" in document:
        return False
    return "spawns" in document or isinstance(document.get("input_sets"), dict)


def _add_sets(sets: dict[str, Any], more: object) -> None:
    if not isinstance(more, dict):
        raise InputError(f"'input_sets' must be an object, not {quote(more)}")
    for name, inputs in more.items():
        if sets.setdefault(text(name, "an input set's name"), inputs) is not inputs:
            raise InputError(f"input set {quote(name)} is defined twice")


def _spawn(entry: object, index: int) -> Spawn:
    if not isinstance(entry, dict):
        raise InputError(f"spawn {index + 1} must be an object, not {quote(entry)}")
    with within(spawn_label(entry.get("id"), index)):
        check_fields(entry, [*_FIELDS, *(() if "argv" in entry else ["spawns"])])
        if entry.get("argv") is None:
            raise InputError("'argv' is missing")
        given = Spawn(**{key: value for key, value in entry.items() if value is not None})
        return Spawn(**vars(checked(given)))


def checked(spawn: Spawn, execroot: str | None = None) -> CheckedSpawn:
    """Inputs are checked when their tree is built. With `execroot`, paths in it may be absolute."""
    argv = strings(spawn.argv, "argv")
    if not argv or not argv[0]:
        raise InputError("'argv' must start with a command")
    env = None if spawn.env is None else _pairs(spawn.env, "env")
    for name in env or ():
        if not name or "=" in name:
            raise InputError(f"'env': {quote(name)} cannot be a variable's name")
    timeout = 0 if spawn.timeout is None else spawn.timeout
    if not (type(timeout) in (int, float) and 0 <= timeout <= _LONGEST_TIMEOUT):
        raise InputError(f"'timeout' must be a number of seconds, not {quote(timeout)}")
    output_dirs = _paths(spawn.output_dirs, "output_dirs", execroot)
    outputs = _paths(spawn.outputs, "outputs", execroot)
    optional = _paths(spawn.optional_outputs, "optional_outputs", execroot)
    required = {*outputs, *output_dirs} if optional else ()
    writable_dirs = _paths(spawn.writable_dirs, "writable_dirs", execroot, root_ok=True)
    return CheckedSpawn(
        inputs=spawn.inputs,
        argv=argv,
        id=None if spawn.id is None else text(spawn.id, "'id'"),
        mnemonic=text(spawn.mnemonic, "'mnemonic'"),
        description=text(spawn.description, "'description'"),
        env=env,
        input_sets=tuple(dict.fromkeys(strings(spawn.input_sets, "input_sets"))),
        tools=_paths(spawn.tools, "tools", execroot),
        outputs=tuple(path for path in outputs if path not in output_dirs),
        optional_outputs=tuple(path for path in optional if path not in required),
        cwd=_paths([text(spawn.cwd, "'cwd'") or "."], "cwd", execroot, root_ok=True)[0],
        after=strings(spawn.after, "after"),
        output_dirs=output_dirs,
        writable_dirs=tuple(path for path in writable_dirs if path != "."),
        read_only_dirs=_paths(spawn.read_only_dirs, "read_only_dirs", execroot, root_ok=True),
        timeout=timeout or None,
        requirements=_pairs(spawn.requirements, "requirements"),
    )


def strings(value: object, name: str) -> tuple[str, ...]:
    if not isinstance(value, list | tuple):
        raise InputError(f"{name!r} must be an array of strings, not {quote(value)}")
    return tuple(text(item, f"'{name}'[{index}]") for index, item in enumerate(value))


def _paths(
    value: object, name: str, execroot: str | None, *, root_ok: bool = False
) -> tuple[str, ...]:
    """The root of the view is '.'."""
    paths = strings(value, name)
    with within(repr(name)):
        tidy = dict.fromkeys(view_path(relative_to(p, execroot) if execroot else p) for p in paths)
        if "" in tidy and not root_ok:
            raise InputError("the root of the view cannot be listed here")
    return tuple(path or "." for path in tidy)


def _pairs(value: object, name: str) -> dict[str, str]:
    if not isinstance(value, Mapping):
        raise InputError(f"{name!r} must be an object of strings, not {quote(value)}")
    return {
        text(key, f"a name in {name!r}"): text(item, f"{name!r}: {quote(key)}")
        for key, item in value.items()
    }
