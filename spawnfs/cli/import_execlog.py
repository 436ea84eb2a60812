"""`spawnfs import-execlog`."""

import contextlib
import json
import os
import sys
from collections.abc import Iterator, Sequence
from typing import Any

import click

from spawnfs.base.click_options import flag, many, value
from spawnfs.base.errors import InputError, quote, within
from spawnfs.cli.messages import say
from spawnfs.execution.spawns.spawn_file import parse
from spawnfs.frontends.execlog.convert import Conversion, read_log
from spawnfs.frontends.execlog.digests import algorithm, differences
from spawnfs.frontends.execlog.runfiles import output_root


@click.command("import-execlog")
@click.argument("path", metavar="LOG")
@value("--execroot", "DIR", "Bazel's, as the build left it.", default=".")
@value("-o --output", "SPAWNS.json", "[default: standard output]", default="-")
@many("--mnemonic mnemonics", "NAME", "Only these.")
@flag("--include_failed", "Keep spawns that failed in the build.")
@click.option("--check/--nocheck", default=True, help="Compare the inputs with their digests.")
@flag("--strict", "Exit 1 if the replay would read a changed input.")
@value("--compare_outputs", "DIR", "Instead, check a replay's outputs in DIR.")
def command(
    path: str, execroot: str, output: str, mnemonics: Sequence[str], include_failed: bool,
    check: bool, strict: bool, compare_outputs: str | None,
) -> int:  # fmt: skip
    """Turn Bazel's JSON or compact execution log into a spawn file.

    A spawn's id is its first output, and its description is its mnemonic and target. Each shared
    library in a program's runfiles adds a SolibSymlink spawn, for a link that Bazel makes itself.
    With --mnemonic, the spawns read the others' outputs from Bazel's execroot.
    """
    for option, directory in (("execroot", execroot), ("compare_outputs", compare_outputs)):
        if directory is not None and not os.path.isdir(directory):
            raise InputError(f"--{option}: {directory} is not a directory")
    if output != "-" and not os.path.isdir(os.path.dirname(output) or "."):
        raise InputError(f"-o: there is no directory for {output}")
    if os.path.realpath(output) == os.path.realpath(path):
        raise InputError(f"-o: {output} is the log itself")
    with open(path, "rb") as file, within(path):
        log = read_log(file, execroot)
    spawns = [each for each in log.spawns if not mnemonics or each.mnemonic in mnemonics]
    if not log.spawns:
        say(f"{path} has no spawns; Bazel logs only what it runs, so try `bazel clean` first")
    elif not spawns:
        known = ", ".join(sorted({each.mnemonic for each in log.spawns}))
        raise InputError(f"--mnemonic: no spawn matches (the log has {known})")
    if not include_failed and (failed := sum(each.failed for each in spawns)):
        say(f"spawns left out because they failed in the build: {failed} (see --include_failed)")
        spawns = [each for each in spawns if not each.failed]
    if algorithm(log.hash_function) is None:
        say(f"cannot compute {log.hash_function!r} digests, so only sizes are compared")
    conversion = Conversion(log, spawns, execroot)
    if compare_outputs is not None:
        return _compare_outputs(conversion, compare_outputs)
    document = conversion.document()
    parse([document], path)
    _write(_lines(document), output)
    stale = (check or strict) and _check_inputs(conversion)
    _explain_parameter_files(conversion)
    say(f"spawns imported: {len(spawns):,}; shared input sets: {len(document['input_sets']):,}")
    return int(strict and stale)


def _lines(document: dict[str, Any]) -> Iterator[str]:
    """One line for each set and each spawn: indenting would be several times slower."""
    yield '{"input_sets": {'
    for at, (name, inputs) in enumerate(document["input_sets"].items()):
        yield f"{',' * bool(at)}\n {json.dumps(name)}: {json.dumps(inputs)}"
    yield '\n}, "spawns": ['
    for at, spawn in enumerate(document["spawns"]):
        yield f"{',' * bool(at)}\n {json.dumps(spawn)}"
    yield "\n]}\n"


def _write(lines: Iterator[str], path: str) -> None:
    if path == "-":
        sys.stdout.writelines(lines)
        return
    path = os.path.realpath(path) if os.path.isfile(path) else path
    is_device = os.path.exists(path) and not os.path.isfile(path)
    partial = path if is_device else f"{path}.partial-{os.getpid()}"
    try:
        with open(partial, "w", encoding="ascii") as file:
            file.writelines(lines)
        if not is_device:
            os.replace(partial, path)
    finally:
        if not is_device:
            with contextlib.suppress(OSError):
                os.unlink(partial)


def _list(how: str, path: str, note: str = "") -> None:
    print(f"  {how:<10} {path if path.isprintable() else ascii(path)}{note}", file=sys.stderr)


def _check_inputs(conversion: Conversion) -> bool:
    """Whether the replay would read something that the build did not."""
    on_disk = [each for each in conversion.inputs() if each.kind in ("file", "empty-directory")]
    found = differences(on_disk, conversion.execroot, conversion.log.hash_function)
    if not found:
        say("every input matches its digest")
        return False
    say(f"inputs that no longer match their digests: {len(found):,}")
    remade = set(filter(conversion.remade_at, found))
    for path, how in found.items():
        _list(how, path, " (the replay makes it again)" if path in remade else "")
    return len(remade) < len(found)


def _explain_parameter_files(conversion: Conversion) -> None:
    """Also under --nocheck: their spawns cannot run, and nothing else would name the remedy."""
    written_by_bazel = [
        each
        for each in conversion.inputs()
        if each.kind == "file"
        and each.source.endswith(".params")
        and output_root(each.source)
        and not conversion.remade_at(each.source)
    ]
    # One that differs is an earlier build's, which this build had no cause to replace.
    if found := differences(written_by_bazel, conversion.execroot, conversion.log.hash_function):
        say(
            f"parameter files that are missing or out of date: {len(found):,}, such as "
            f"{quote(min(found))}. Bazel writes none for a spawn that ran remotely or came from a "
            "cache; run `bazel clean`, and build again with --materialize_param_files (Bazel 7 "
            "ignores it for a hit in --disk_cache, so turn that off)"
        )


def _compare_outputs(conversion: Conversion, directory: str) -> int:
    outputs = conversion.outputs()
    found = differences(outputs, directory, conversion.log.hash_function)
    say(f"{len(outputs) - len(found):,} of {len(outputs):,} outputs match their digests")
    for path, how in found.items():
        _list(how, path)
    return int(bool(found))
