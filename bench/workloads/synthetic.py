"""Workloads over generated trees, where the number of inputs and the share read are exact."""

import dataclasses
import random
from collections.abc import Iterator, Sequence

from spawnfs.bench.lab.case import Case, Ground, Turn
from spawnfs.execution.spawns.spawn import Batch, Inputs, Spawn

SWEEP_INPUTS = (100, 1_000, 10_000)
SWEEP_FRACTIONS = (0.01, 0.1, 1.0)
_HEADER_BYTES = 5000


def _reader(ground: Ground, name: str, read: Sequence[str], inputs: Sequence[str] = ()) -> Spawn:
    listed = ground.write(f"lists/{name}", "".join(f"{path}\n" for path in read))
    script = f'exec <{listed} >"$0" && cd "${{INPUTS:-.}}" && exec xargs cksum'
    return Spawn(["sh", "-c", script], inputs=[listed, *inputs])


def numbered(spawn: Spawn, name: object, suffix: str = "") -> Spawn:
    """`spawn` with an id, and an output of its own as its last argument."""
    output = f"out/{name}{suffix}"
    return dataclasses.replace(spawn, id=str(name), argv=[*spawn.argv, output], outputs=[output])


def repeated(spawn: Spawn, turn: Turn, shared: Inputs, suffix: str = "") -> Batch:
    spawn = dataclasses.replace(spawn, input_sets=["shared"])
    return Batch([numbered(spawn, n, suffix) for n in range(turn.spawns)], {"shared": shared})


def _some(paths: Sequence[str], fraction: float, seed: object = 0) -> list[str]:
    return sorted(random.Random(str(seed)).sample(paths, max(1, round(len(paths) * fraction))))


def _reading(
    ground: Ground, name: str, title: str, paths: Sequence[str], fraction: float, spawns: int
) -> Case:
    reader = _reader(ground, name, _some(paths, fraction))
    return Case(
        name, title, ground.execroot, lambda turn: repeated(reader, turn, paths),
        ground.spawns(spawns), inputs=len(paths),
    )  # fmt: skip


def sparse(ground: Ground) -> Iterator[Case]:
    paths = ground.files("pool", ground.scaled(100_000))
    title = f"{len(paths):,} inputs in a set, the same 1% read"
    yield _reading(ground, "sparse", title, paths, 0.01, 40)


def subsets(ground: Ground) -> Iterator[Case]:
    pool = ground.files("pool", ground.scaled(100_000))

    def spawn(name: str) -> Spawn:
        declared = _some(pool, 0.2, name)
        return numbered(_reader(ground, name, _some(declared, 0.01, name), declared), name)

    def batch(turn: Turn) -> Batch:
        return Batch([spawn(f"subset-{turn.round}-{n}") for n in range(turn.spawns)])

    count = len(_some(pool, 0.2))
    title = f"each spawn declares a different {count:,} of {len(pool):,} files and reads 1%"
    yield Case("subsets", title, ground.execroot, batch, ground.spawns(6), inputs=count)


def all_read(ground: Ground) -> Iterator[Case]:
    paths = ground.files("dense", ground.scaled(8_000), _HEADER_BYTES)
    case = _reading(ground, "all-read", f"{len(paths):,} files, all read", paths, 1, 5)
    yield dataclasses.replace(
        case, repeats_cold=True, peers=("buildbox-fuse", "bindfs"), tree="dense"
    )


def forest(ground: Ground) -> Iterator[Case]:
    paths = ground.files("forest", ground.scaled(20_000))
    title = f"{len(paths):,} identical inputs for each spawn, one read"
    case = _reading(ground, "forest", title, paths, 0, 8)
    yield dataclasses.replace(case, peers=("cp-rs",), tree="forest")


def walk(ground: Ground) -> Iterator[Case]:
    paths = ground.files("dense", ground.scaled(8_000), _HEADER_BYTES)
    spawn = Spawn(["sh", "-c", 'find -L dense -type f -size +8 >"$0" && sort -o "$0" "$0"'])
    yield Case(
        "walk", f"{len(paths):,} files listed and stat'ed, none read", ground.execroot,
        lambda turn: repeated(spawn, turn, paths), ground.spawns(5), inputs=len(paths),
    )  # fmt: skip


def write(ground: Ground) -> Iterator[Case]:
    size, count = ground.scaled(256_000_000), ground.scaled(5_000)
    script = f'cd "$0" && head -c {size} /dev/zero >large && seq {count} | split -l 1 -a 5 - small-'

    def batch(turn: Turn) -> Batch:
        places = [f"out/{number}" for number in range(turn.spawns)]
        return Batch([Spawn(["sh", "-c", script, p], id=p, output_dirs=[p]) for p in places])

    title = f"{size / 1e6:.3g} MB and {count:,} files written"
    yield Case("write", title, ground.execroot, batch, 2)


def set_size(ground: Ground) -> Iterator[Case]:
    """The large set shows the pool three times: staging cannot tell, and it saves making files."""
    pool = ground.files("pool", ground.scaled(100_000))
    places = [ground.link(f"copy{number}", ".") for number in range(3)]
    large = [f"{place}/{path}" for place in places for path in pool]
    small = large[: max(1, len(large) // 100)]
    reader = _reader(ground, "set-size", _some(small, 0.01))

    def case(name: str, paths: Sequence[str]) -> Case:
        return Case(
            name, f"a known set of {len(paths):,} inputs", ground.execroot,
            lambda turn: repeated(reader, turn, paths), ground.spawns(10), inputs=len(paths),
        )  # fmt: skip

    yield case("set-size/small", small)
    yield case("set-size/large", large)


def sweep(ground: Ground) -> Iterator[Case]:
    for count in sorted({ground.scaled(count, least=10) for count in SWEEP_INPUTS}):
        for fraction in SWEEP_FRACTIONS:
            title = f"{count:,} inputs, {fraction:.0%} read"
            name = f"sweep/{count}/{fraction:g}"
            case = _reading(ground, name, title, ground.files("pool", count), fraction, 4)
            yield dataclasses.replace(case, fraction_read=fraction)
