"""Random graphs, with edits, removals and failures between builds, against plain Ninja."""

import random
import shutil
import time

import pytest

from tests.frontends.ninja.conftest import CONFLICT, INPUT, ORDER, OUTPUT, Tree

SOURCES, STEPS, ROUNDS = 4, 9, 5
HABITS = [
    "cat {inputs} > {out}",
    "cat {inputs} > {out}.tmp; mv {out}.tmp {out}",
    "cat {inputs} | (sleep 0.01; cat > {out}) &",
    "mkdir {out}.dir; cat {inputs} > {out}.dir/x; ln {out}.dir/x {out}.new; rm -r {out}.dir; "
    "mv {out}.new {out}",
    "cat {inputs} >> {out}",  # It shows how often the command has run.
]
RESTAT = (
    "cat {inputs} | cut -c1 | sort -u > {out}.new; cmp -s {out}.new {out} || cp {out}.new {out}"
)


def random_manifest(chance):
    """Its text, and the faults in it. None of them makes a result depend on timing."""
    text, planted, before, causes = "", set(), {}, {}
    for out in (f"o{n}" for n in range(STEPS)):
        needs = chance.sample(sorted(before), min(len(before), chance.randrange(3)))
        waits = chance.sample(sorted(before), min(len(before), chance.randrange(2)))
        before[out] = {*needs, *waits}.union(*map(before.get, needs + waits))
        causes[out] = set(needs).union(*map(causes.get, needs))
        source = f"../s{chance.randrange(SOURCES)}"
        reads, extra, bindings = [source, *needs], [f"! grep -q broken {source} || exit 1"], ""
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
            extra.append(f"cat {path} > /dev/null 2>&1")
            planted.add((ORDER, out, path))
        elif fault == OUTPUT:
            path = chance.choice([f"{out}.log", f"../{out}.log"])
            extra.append(f"echo ran >> {path}")
            planted.add((OUTPUT, out, path))
        elif fault == CONFLICT:
            extra.append(f"echo > {out}.scratch; rm -f {out}.scratch")
            text += f"build {out}b: sh\n  cmd = {extra[-1]}; touch {out}b\n"
            planted.update((CONFLICT, each, f"{out}.scratch") for each in (out, f"{out}b"))
        habit = chance.choice([*HABITS, RESTAT])
        if habit == RESTAT:
            habit, bindings = f"{RESTAT}; rm {{out}}.new", "  restat = 1\n"
        elif chance.random() < 0.3:
            reads.append("../header")
            extra.append(f"echo {out}: ../header > {out}.d")
            bindings = f"  depfile = {out}.d\n" + "  deps = gcc\n" * chance.randrange(2)
        command = "; ".join([*extra, habit.format(inputs=" ".join(reads), out=out)])
        text += f"build {out}: sh {source} {' '.join(needs)} || {' '.join(waits)}\n"
        text += f"  cmd = {command}\n{bindings}"
    return text, planted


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


@pytest.mark.parametrize("seed", range(8))
def test_the_tree_is_ninjas_and_each_planted_fault_is_found(either, seed):
    chance = random.Random(seed)
    text, planted = random_manifest(chance)
    either.manifest(text)
    either.write({name: f"{name}\n" for name in ("header", "secret", "s0", "s1", "s2", "s3")})
    twin = shutil.copytree(either.root, either.root.with_name("twin"))
    plain = Tree(type(either.project)(twin, None), either.ninja)
    for n in range(ROUNDS):
        targets = [f"o{chance.randrange(STEPS)}"] * (n < ROUNDS - 1 and chance.random() < 0.3)
        arguments = ["-k0", f"-j{chance.choice([1, 4])}", *targets]
        said = plain.run("sh", "-c", '"$@"; echo $?', "-", plain.ninja, "-Cbuild", *arguments)
        done = either.ours(*arguments, code=int(said.stdout.split()[-1]))
        assert either.contents() == plain.contents(), text
        assert set(done.findings) <= planted, text
        assert done.returncode or not done.unchecked, text
        if n < ROUNDS - 1:
            disturb(chance, [either, plain], is_last=n == ROUNDS - 2)
    assert set(done.findings) == planted, text
