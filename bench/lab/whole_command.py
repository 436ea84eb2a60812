"""A batch as a user runs it: `spawnfs run FILE`, in a process of its own."""

import dataclasses
import json
import os
import subprocess
from collections.abc import Iterator
from pathlib import Path

from spawnfs.base.errors import SpawnfsError
from spawnfs.base.python import python_command
from spawnfs.bench import interrupts
from spawnfs.bench.lab import cpu
from spawnfs.execution.spawns.options import Options
from spawnfs.execution.spawns.result import Result
from spawnfs.execution.spawns.spawn import Batch


def run(batch: Batch, options: Options, file: Path) -> tuple[cpu.Spent, list[Result]]:
    """What it took from start to exit, and its results. Writing `file` is not timed."""
    document = {"input_sets": batch.input_sets, "spawns": list(map(vars, batch.spawns))}
    file.write_text(json.dumps(document, default=os.fsdecode))
    argv, extra = python_command("spawnfs")
    argv += ["run", str(file), "--json", *_flags(options)]
    env, pipe = {**os.environ, **extra, "SPAWNFS_HOME": str(options.home)}, subprocess.PIPE
    with (
        cpu.metered(options.home) as cost,
        subprocess.Popen(argv, env=env, stdout=pipe, stderr=pipe) as process,
        interrupts.current().calling(process.terminate),
    ):
        out, err = process.communicate()
    interrupts.current().check()
    results = [_result(line) for line in out.splitlines()]
    if process.returncode and all(result.status == "ok" for result in results):
        raise SpawnfsError(f"`spawnfs run` failed: {os.fsdecode(err).strip()[-1000:]}")
    return cost, results


def _flags(options: Options) -> Iterator[str]:
    usual = Options(home=options.home)
    for field in dataclasses.fields(options):
        name, value = field.name, getattr(options, field.name)
        if value == getattr(usual, name):
            continue
        if isinstance(value, bool):
            yield f"--{name}" if value else f"--no{name}"
        elif name == "spawn_strategy":
            yield f"--{name}={','.join(value)}"
        else:
            for each in value if isinstance(value, list | tuple) else [value]:
                yield f"--{name}={each}"


def _result(line: bytes) -> Result:
    fields = json.loads(line)
    kept = {name: fields[name] for name in ("status", "exit_code", "error", "strategy", "timings")}
    streams = {name: fields[name].encode() for name in ("stdout", "stderr")}
    return Result(fields["id"], **streams, **kept)
