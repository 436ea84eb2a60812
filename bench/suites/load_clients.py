"""The daemon's clients in the `load` suite. Each is a process, whose memory may be measured, so
this imports nothing of the lab."""

import os
import random
import time
from dataclasses import replace
from pathlib import Path

import spawnfs
from spawnfs import Batch, Options, Spawn, SpawnfsError

_FILES = 60


def edit_and_build(options: Options, seed: int, count: int) -> None:
    """Runs `count` spawns over sources that it has just edited, and checks their outputs."""
    execroot, chance = Path(options.execroot, f"client-{os.getpid()}"), random.Random(seed)
    (execroot / "src").mkdir(parents=True, exist_ok=True)
    names = [f"src/{index}" for index in range(_FILES)]
    for name in names:
        path = execroot / name
        if not path.exists() or chance.random() < 0.2:
            path.write_text(f"{chance.getrandbits(64):016x}")
            os.utime(path, (1e9, 1e9))  # The same size and mtime, so only ctime tells.
    shared = {f"lib/{index}": name for index, name in enumerate(chance.sample(names, 10))}
    spawns, expected = [], []
    for index in range(count):
        own = {f"d{chance.randrange(5)}/{chance.randrange(9)}": n for n in chance.sample(names, 8)}
        read = own | dict(chance.sample(sorted(shared.items()), 3))
        argv = ["/bin/sh", "-c", f"cat {' '.join(read)} > out/{index}"]
        spawns.append(Spawn(argv, inputs=own, input_sets=["lib"], outputs=[f"out/{index}"]))
        expected.append("".join((execroot / source).read_text() for source in read.values()))
    results = spawnfs.run(Batch(spawns, {"lib": shared}), replace(options, execroot=execroot))
    for result, text in zip(results, expected, strict=True):
        if result.status != "ok" or (execroot / result.outputs[0]).read_text() != text:
            raise SpawnfsError(f"a spawn under load gave the wrong output: {result.to_json()}")


def one_large_spawn(options: Options, count: int) -> float:
    """The seconds that a spawn takes with `count` inputs of its own, of which it reads ten."""
    # Only what is read needs to exist, which spares making millions of files.
    inputs = [f"src/{index // 10_000}/{index // 10 % 1000}/{index}.h" for index in range(count)]
    read = inputs[:: count // 10]
    for name in read:
        Path(options.execroot, name).parent.mkdir(parents=True, exist_ok=True)
        Path(options.execroot, name).write_text(name)
    started = time.perf_counter()
    (result,) = spawnfs.run(Spawn(["cat", *read], inputs=inputs), options)
    seconds = time.perf_counter() - started
    if result.stdout.decode() != "".join(read):
        raise SpawnfsError(f"{count:,} inputs gave the wrong output: {result.error}")
    return seconds
