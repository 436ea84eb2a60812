"""Workloads over generated trees, where the number of inputs and the share read are exact."""

import random
from collections.abc import Iterator, Sequence
from dataclasses import replace

from spawnfs import Batch, Spawn
from spawnfs.bench.lab.case import BatchRequest, Case
from spawnfs.bench.workloads.fixtures import Fixtures, numbered

SWEEP_INPUTS = (100, 1_000, 10_000)
SWEEP_FRACTIONS = (0.01, 0.1, 1.0)
_HEADER_BYTES = 5000


def _list(fixtures: Fixtures, name: str, paths: Sequence[str]) -> str:
    return fixtures.write(f"lists/{name}", "".join(f"{path}\n" for path in paths))


def _reader(
    fixtures: Fixtures, name: str, read: Sequence[str], inputs: Sequence[str] = ()
) -> Spawn:
    listed = _list(fixtures, name, read)
    script = f'exec <{listed} >"$0" && cd "${{INPUTS:-.}}" && exec xargs cksum'
    return Spawn(["sh", "-c", script], inputs=[listed, *inputs])


def _some(paths: Sequence[str], fraction: float, seed: object = 0) -> list[str]:
    return sorted(random.Random(str(seed)).sample(paths, max(1, round(len(paths) * fraction))))


def sparse(fixtures: Fixtures) -> Iterator[Case]:
    paths = fixtures.files("pool", fixtures.scaled(100_000))
    title = f"{len(paths):,} inputs in a set, the same 1% read"
    yield fixtures.case("sparse", title, _reader(fixtures, "sparse", _some(paths, 0.01)), paths, 40)


def subsets(fixtures: Fixtures) -> Iterator[Case]:
    pool = fixtures.files("pool", fixtures.scaled(100_000))

    def spawn(name: str) -> Spawn:
        declared = _some(pool, 0.2, name)
        return numbered(_reader(fixtures, name, _some(declared, 0.01, name), declared), name)

    def batch(request: BatchRequest) -> Batch:
        return Batch([spawn(f"subset-{request.round}-{n}") for n in range(request.spawns)])

    count = len(_some(pool, 0.2))
    title = f"each spawn declares a different {count:,} of {len(pool):,} files and reads 1%"
    yield Case("subsets", title, fixtures.execroot, batch, fixtures.spawns(6), inputs=count)


def actions(fixtures: Fixtures) -> Iterator[Case]:
    """Like compiles that share a toolchain's headers, without the compiler's own time."""
    shared, spawns = fixtures.files("pool", fixtures.scaled(2_000)), fixtures.spawns(10)
    each = fixtures.scaled(50)
    sources = fixtures.files("own", each * spawns)

    def spawn(number: int) -> Spawn:
        name, own = f"action-{number}", sources[number * each : (number + 1) * each]
        listed = _list(fixtures, name, _some([*shared, *own], 0.1, name))
        # As a compiler does, it writes its output in one go. cksum would write line by line.
        script = f'sums=$(xargs cksum <{listed}) && echo "$sums" >"$0"'
        return numbered(
            Spawn(["sh", "-c", script], inputs=[listed, *own], input_sets=["shared"]), name
        )

    def batch(request: BatchRequest) -> Batch:
        return Batch([spawn(number) for number in range(request.spawns)], {"shared": shared})

    title = f"each spawn declares {len(shared):,} shared files and {each} of its own, and reads 10%"
    inputs = len(shared) + each
    yield Case("actions", title, fixtures.execroot, batch, spawns, inputs=inputs, reads_differ=True)


def all_read(fixtures: Fixtures) -> Iterator[Case]:
    paths = fixtures.files("dense", fixtures.scaled(8_000), _HEADER_BYTES)
    reader = _reader(fixtures, "all-read", sorted(paths))
    case = fixtures.case("all-read", f"{len(paths):,} files, all read", reader, paths, 5)
    yield replace(case, repeats_cold=True, peers=("buildbox-fuse", "bindfs"), tree="dense")


def forest(fixtures: Fixtures) -> Iterator[Case]:
    paths = fixtures.files("forest", fixtures.scaled(20_000))
    title = f"{len(paths):,} identical inputs for each spawn, one read"
    case = fixtures.case("forest", title, _reader(fixtures, "forest", _some(paths, 0)), paths, 8)
    yield replace(case, peers=("cp-rs",), tree="forest")


def walk(fixtures: Fixtures) -> Iterator[Case]:
    paths = fixtures.files("dense", fixtures.scaled(8_000), _HEADER_BYTES)
    spawn = Spawn(["sh", "-c", 'find -L dense -type f -size +8 >"$0" && sort -o "$0" "$0"'])
    title = f"{len(paths):,} files listed and stat'ed, none read"
    yield fixtures.case("walk", title, spawn, paths, 5)


def write(fixtures: Fixtures) -> Iterator[Case]:
    size, count = fixtures.scaled(256_000_000), fixtures.scaled(5_000)
    script = f'cd "$0" && head -c {size} /dev/zero >large && seq {count} | split -l 1 -a 5 - small-'

    def batch(request: BatchRequest) -> Batch:
        places = [f"out/{number}" for number in range(request.spawns)]
        return Batch([Spawn(["sh", "-c", script, p], id=p, output_dirs=[p]) for p in places])

    title = f"{size / 1e6:.3g} MB and {count:,} files written"
    yield Case("write", title, fixtures.execroot, batch, 2)


def set_size(fixtures: Fixtures) -> Iterator[Case]:
    """The large set shows the pool three times: staging cannot tell, and it saves making files."""
    pool = fixtures.files("pool", fixtures.scaled(100_000))
    places = [fixtures.link(f"copy{number}", ".") for number in range(3)]
    large = [f"{place}/{path}" for place in places for path in pool]
    small = large[: max(1, len(large) // 100)]
    reader = _reader(fixtures, "set-size", _some(small, 0.01))
    for name, paths in ("set-size/small", small), ("set-size/large", large):
        yield fixtures.case(name, f"a known set of {len(paths):,} inputs", reader, paths, 10)


def sweep(fixtures: Fixtures) -> Iterator[Case]:
    for count in sorted({fixtures.scaled(count, least=10) for count in SWEEP_INPUTS}):
        paths = fixtures.files("pool", count)
        for fraction in SWEEP_FRACTIONS:
            name, title = f"sweep/{count}/{fraction:g}", f"{count:,} inputs, {fraction:.0%} read"
            reader = _reader(fixtures, name, _some(paths, fraction))
            yield replace(fixtures.case(name, title, reader, paths, 4), fraction_read=fraction)
