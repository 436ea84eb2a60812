"""A batch as a user runs it: `spawnfs run FILE`, in a process of its own."""

import dataclasses
import io
import json
import os
from collections.abc import Iterator
from pathlib import Path

from spawnfs import Batch, Options, Result
from spawnfs.base.errors import SpawnfsError
from spawnfs.bench.lab import cpu, processes
from spawnfs.bench.programs import run_program, spawnfs_command


def run(batch: Batch, options: Options, file: Path) -> tuple[cpu.Cost, list[Result]]:
    """What it took from start to exit, and its results. Writing `file` is not timed."""
    document = {"input_sets": batch.input_sets, "spawns": list(map(vars, batch.spawns))}
    file.write_text(json.dumps(document, default=os.fsdecode))
    assert options.home is not None
    argv = [*spawnfs_command(options.home), "run", str(file), "--json", *_flags(options)]
    client: list[float | None] = []
    with cpu.metered(options.home, by_role=True) as cost:
        done = run_program(
            *argv, check=False, watch=lambda pid: client.append(processes.seconds_at_exit(pid))
        )
    # Without the client's time, another process could pass for the busiest.
    cost.by_role = {} if client[0] is None else {**cost.by_role, processes.CLIENT: [client[0]]}
    results = [_result(line) for line in io.StringIO(done.stdout)]
    if done.returncode and all(result.status == "ok" for result in results):
        raise SpawnfsError(f"`spawnfs run` failed: {done.stderr.strip()[-1000:]}")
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


def _result(line: str) -> Result:
    fields = json.loads(line)
    kept = {name: fields[name] for name in ("status", "exit_code", "error", "strategy", "timings")}
    streams = {name: fields[name].encode() for name in ("stdout", "stderr")}
    return Result(fields["id"], **streams, **kept)
