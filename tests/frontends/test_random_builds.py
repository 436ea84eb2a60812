"""Random graphs, with edits, removals and failures between builds, against the plain tool."""

import random
import shutil
import sys
import time
from typing import NamedTuple

import pytest

from tests.frontends.make.conftest import MakeTree, newest_make
from tests.frontends.ninja.conftest import (
    CONFLICT,
    INPUT,
    ORDER,
    OUTPUT,
    Tree,
    newest_ninja,
    program,
)

SOURCES, STEPS, ROUNDS = 4, 9, 5
HABITS = [
    "cat {inputs} > {out}",
    "cat {inputs} > {out}.tmp; mv {out}.tmp {out}",
    "mkdir {out}.dir; cat {inputs} > {out}.dir/x; ln {out}.dir/x {out}.new; rm -r {out}.dir; "
    "mv {out}.new {out}",
    "cat {inputs} >> {out}",  # It shows how often the command has run.
]
RESTAT = (
    "cat {inputs} | cut -c1 | sort -u > {out}.new; cmp -s {out}.new {out} || cp {out}.new {out}"
)

# Ninja waits for a command's background jobs, and remembers that an output needed no change.
NINJAS_HABITS = [*HABITS, "cat {inputs} | (sleep 0.01; cat > {out}) &", RESTAT]
CALLS = ["$(MAKE) -f rules", "cd . && $(MAKE) -f rules", "+nice make -f rules"]


class Edge(NamedTuple):
    out: str
    inputs: list
    waits: list
    commands: list
    restat: bool = False
    has_depfile: bool = False


def random_graph(chance, habits):
    """Its edges, and the faults in it. None of them makes a result depend on timing."""
    edges, planted, before, causes = [], set(), {}, {}
    for out in (f"o{n}" for n in range(STEPS)):
        needs = chance.sample(sorted(before), min(len(before), chance.randrange(3)))
        waits = chance.sample(sorted(before), min(len(before), chance.randrange(2)))
        before[out] = {*needs, *waits}.union(*map(before.get, needs + waits))
        causes[out] = set(needs).union(*map(causes.get, needs))
        source = f"../s{chance.randrange(SOURCES)}"
        reads, extra = [source, *needs], [f"! grep -q broken {source} || exit 1"]
        fault = chance.choice([None, None, INPUT, "order-only", ORDER, OUTPUT, CONFLICT])
        if fault == INPUT:
            reads.append("../secret")
            planted.add((INPUT, out, "../secret"))
        elif fault == "order-only" and (waited := sorted(before[out] - causes[out])):
            path = chance.choice(waited)
            if not any((INPUT, each, path) in planted for each in causes[out]):
                extra.append(f"cat {path} > /dev/null")
                planted.add((INPUT, out, path))
        elif fault == ORDER and (others := sorted(before.keys() - before[out] - {out})):
            path = chance.choice(others)
            extra.append(f"cat {path} > /dev/null 2>&1 || :")
            planted.add((ORDER, out, path))
        elif fault == OUTPUT:
            path = chance.choice([f"{out}.log", f"../{out}.log"])
            extra.append(f"echo ran >> {path}")
            planted.add((OUTPUT, out, path))
        elif fault == CONFLICT:
            extra.append(f"echo > {out}.scratch; rm -f {out}.scratch")
            edges.append(Edge(f"{out}b", [], [], [extra[-1], f"touch {out}b"]))
            planted.update((CONFLICT, each, f"{out}.scratch") for each in (out, f"{out}b"))
        habit = chance.choice(habits)
        if has_depfile := habit != RESTAT and chance.random() < 0.3:
            reads.append("../header")
            extra.append(f"echo {out}: ../header > {out}.d")
        extra.append(habit.format(inputs=" ".join(reads), out=out))
        extra += [f"rm {out}.new"] * (habit == RESTAT)
        edges.append(Edge(out, [source, *needs], waits, extra, habit == RESTAT, has_depfile))
    return edges, planted


def write_for_ninja(tree, chance):
    text, (edges, planted) = "", random_graph(chance, NINJAS_HABITS)
    for edge in edges:
        text += f"build {edge.out}: sh {' '.join(edge.inputs)} || {' '.join(edge.waits)}\n"
        text += f"  cmd = {'; '.join(edge.commands)}\n" + "  restat = 1\n" * edge.restat
        if edge.has_depfile:
            text += f"  depfile = {edge.out}.d\n" + "  deps = gcc\n" * chance.randrange(2)
    tree.manifest(text)
    return text, planted


def write_for_make(tree, chance):
    """The rules are the Makefile, or a sub-make's. A recipe is one line, or several."""
    edges, planted = random_graph(chance, HABITS)
    text = f"all: {' '.join(edge.out for edge in edges)}\n.PHONY: all\n"
    for edge in edges:
        text += f"{edge.out}: {' '.join(edge.inputs)} | {' '.join(edge.waits)}\n\t"
        text += chance.choice(["; ", "\n\t"]).join(edge.commands) + "\n"
        text += chance.choice([f"-include {edge.out}.d\n", "-include *.d\n"]) * edge.has_depfile
    call = chance.choice([None, *CALLS])
    top = f"Makefile: ;\n.DEFAULT_GOAL = all\n%: FORCE ; {call} $@\nFORCE: ;" if call else text
    tree.write({"build/rules": text, "build/Makefile": top})
    return f"{call}\n{text}", planted


TOOLS = {
    "ninja": (Tree, lambda: program("ninja"), write_for_ninja, "-k0"),
    "newest ninja": (Tree, newest_ninja, write_for_ninja, "-k0"),
    "make": (MakeTree, lambda: program("make"), write_for_make, "-k"),
    "newest make": (MakeTree, newest_make, write_for_make, "-k"),
}


def disturb(chance, trees, is_last):
    time.sleep(0.02)  # Past the tick in which the outputs were stamped.
    sources = [f"s{n}" for n in range(SOURCES)]
    edited = chance.sample([*sources, "header", "secret"], 2)
    files = {name: f"{chance.choice(['broken', 'a', 'b', 'c'])} {name}\n" for name in edited}
    if is_last:
        files = {n: "mended\n" for n in sources if "broken" in (trees[0].root / n).read_text()}
    removed = chance.sample(range(STEPS), chance.randrange(3))
    for tree in trees:
        tree.write(files)
        for n in removed:
            (tree.build / f"o{n}").unlink(missing_ok=True)


@pytest.mark.skipif(sys.platform != "linux", reason="needs Linux")
@pytest.mark.parametrize("tool", TOOLS)
@pytest.mark.parametrize("seed", range(6))
def test_the_tree_is_the_tools_own_and_each_planted_fault_is_found(project, tool, seed):
    kind, find, write, keep_going = TOOLS[tool]
    chance, ours = random.Random(f"{tool} {seed}"), kind(project, find())
    ours.build = ours.root / "build"
    text, planted = write(ours, chance)
    ours.write({name: f"{name}\n" for name in ("header", "secret", "s0", "s1", "s2", "s3")})
    twin = shutil.copytree(ours.root, ours.root.with_name("twin"))
    plain = kind(type(project)(twin, None), find())
    plain.build = twin / "build"
    for n in range(ROUNDS):
        targets = [f"o{chance.randrange(STEPS)}"] * (n < ROUNDS - 1 and chance.random() < 0.3)
        arguments = [keep_going, f"-j{chance.choice([1, 4])}", *targets]
        said = plain.run("sh", "-c", '"$@"; echo $?', "-", find(), "-Cbuild", *arguments)
        done = ours.ours(*arguments, code=int(said.stdout.split()[-1]))
        assert ours.contents() == plain.contents(), text
        assert set(done.findings) <= planted, text
        assert done.returncode or not done.unchecked, text
        if n < ROUNDS - 1:
            disturb(chance, [ours, plain], is_last=n == ROUNDS - 2)
    assert set(done.findings) == planted, text
