"""Random manifests and edits, through recycled views, against a plain model."""

import os
import sys
import tempfile
import time
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from spawnfs import Batch, Session
from spawnfs.execution.executor import Executor
from spawnfs.execution.planning.plan import plan
from spawnfs.staging.stagers.registry import STAGERS
from tests.support.project import sh

FILES = ["f0", "f1", "f2"]
IN_TREE = ["t/a", "t/b", "t/c/a"]
PATHS = ["a", "b", "c", "a/a", "a/b", "a/c/a", "b/a", "b/c", "c/a", "c/c/a"]

source = st.one_of(
    st.sampled_from(FILES),
    st.sampled_from([{"tree": "t"}, {"empty": True}, {"content": "i"}, {"content": "j"}]),
    st.sampled_from([{"symlink": "nowhere"}, {"symlink": "void"}]),
)
manifest = st.dictionaries(st.sampled_from(PATHS), source, max_size=4)
edit = st.tuples(
    st.sampled_from(["in place", "replace", "grow", "chmod", "delete"]),
    st.sampled_from(FILES + IN_TREE),
)
litter = st.sampled_from(["", "rm -rf a", "rm -rf b; echo x > b", "mkdir -p junk/x; chmod 0 junk"])
step = st.tuples(st.lists(edit, max_size=2), manifest, st.booleans(), st.booleans(), litter)
# A few manifests that keep coming back, so that names are hidden and then shown again.
revisit = st.tuples(
    st.lists(edit, max_size=1), st.integers(0, 2), st.sets(st.sampled_from(PATHS)),
    st.booleans(), st.sampled_from(["overlay", "overlay", "read-only", "read-only", "audit"]),
)  # fmt: skip

# Lists what is there, then asks for every name, so that the kernel caches the missing ones too.
DESCRIBE = f"""
show() {{
  if [ -d "$1" ]; then echo "$1 dir"
  elif [ -f "$1" ]; then read -r text < "$1" || true; [ -x "$1" ] && x=x || x=-; echo "$1 $x$text"
  elif [ -L "$1" ]; then echo "$1 link $(readlink "$1")"; fi
}}
if [ "$LIST" ]; then for path in * */* */*/* */*/*/* */*/*/*/*; do show "$path"; done; fi
for path in ${{ASK-{" ".join(PATHS)}}}; do show "$path"; done
"""


def apply(root, how, name, counter):
    path = root / name
    text = f"{counter:04}"
    if not path.exists():
        path.write_text(text)
        return
    before = path.stat()
    if how == "in place":
        with path.open("r+") as file:
            file.write(text)
    elif how == "replace":
        (root / "new").write_text(text.ljust(before.st_size, "+"))
        (root / "new").rename(path)
    elif how == "grow":
        path.write_text(path.read_text() + "+")
    elif how == "chmod":
        path.chmod(before.st_mode ^ 0o111)
    elif name in IN_TREE:
        path.unlink()
        return
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))


def without_conflicts(inputs):
    solid = [path for path, value in inputs.items() if value != {"tree": "t"}]
    return {p: v for p, v in inputs.items() if not any(p.startswith(f"{s}/") for s in solid)}


def model(root, inputs):
    def on_disk(path):
        return (
            "dir" if path.is_dir() else "-x"[bool(path.stat().st_mode & 0o100)] + path.read_text()
        )

    view = {}
    for path, value in sorted(inputs.items()):
        view = {p: v for p, v in view.items() if not f"{p}/".startswith(f"{path}/")}
        view |= {str(parent): "dir" for parent in Path(path).parents[:-1]}
        if isinstance(value, str):
            view[path] = on_disk(root / value)
        elif "tree" in value:
            view[path] = "dir"
            view |= {
                f"{path}/{p.relative_to(root / 't')}": on_disk(p) for p in (root / "t").rglob("*")
            }
        elif "symlink" in value:
            view[path] = f"link {value['symlink']}"
        else:
            view[path] = "-" + value.get("content", "")
    return view


@pytest.mark.hypothesis
@pytest.mark.parametrize("stager", STAGERS)
def test_every_view_equals_the_model(project, stager):
    if STAGERS[stager].needs_linux and sys.platform != "linux":
        pytest.skip("needs Linux")
    project.using(stager, "processwrapper-sandbox")
    recycles = stager in ("fuse-cached", "fuse-direct", "fuse", "symlink-reuse", "copy-reuse")

    # Each example runs real spawns, so even a long run takes far fewer than the decoders do.
    @settings(max_examples=min(1000, settings().max_examples) // (2 if recycles else 8))
    @given(st.lists(step, min_size=2, max_size=6))
    def check(steps):
        with tempfile.TemporaryDirectory(dir=project.root) as directory:
            root = Path(directory)
            (root / "t/c").mkdir(parents=True)
            for name in FILES + IN_TREE:
                (root / name).write_text("0000")
            inputs = {}
            for number, (edits, fresh, as_set, listing, mess) in enumerate(steps):
                for how, name in edits:
                    apply(root, how, name, number + 1)
                inputs = without_conflicts(fresh) or inputs
                own = {} if as_set else inputs
                env = {"LIST": "1" if listing else "", "PATH": "/usr/bin:/bin"}
                spawns = [
                    sh(DESCRIBE + after, env=env, inputs=own, input_sets=["s"] * as_set)
                    for after in (mess, "")
                ]
                expected = model(root, inputs)
                if not listing:
                    expected = {path: expected[path] for path in PATHS if path in expected}
                for attempt in executor.run(plan(Batch(spawns, {"s": inputs}), root)):
                    assert attempt.result.status == "ok", attempt.result
                    lines = attempt.result.stdout.decode().splitlines()
                    assert dict(line.split(" ", 1) for line in lines) == expected

    with Executor(project.options(jobs=1)) as executor:
        check()


@pytest.mark.hypothesis
@pytest.mark.skipif(sys.platform != "linux", reason="needs Linux")
def test_files_that_were_kept_warm_equal_the_model(alone):
    alone.using("fuse-cached", "linux-sandbox")
    root, counter = alone.root, iter(range(1, 10_000))
    alone.write(dict.fromkeys(FILES + IN_TREE, "0000"))

    @settings(max_examples=min(1000, settings().max_examples) // 3)
    @given(st.lists(manifest, min_size=3, max_size=3), st.lists(revisit, min_size=6, max_size=10))
    def check(manifests, steps):
        for edits, which, asked, listing, how in steps:
            for kind, name in edits:
                apply(root, kind, name, next(counter))
                time.sleep(0.015)  # Or it would be too new to keep.
            inputs = without_conflicts(manifests[which])
            view = model(root, inputs)
            tops = [path for path, kind in view.items() if kind == "dir"]
            env = {"LIST": "1" * listing, "ASK": " ".join(asked), "PATH": "/usr/bin:/bin"}
            read_only = (tops or ["."]) * (how == "read-only")
            spawn = sh(DESCRIBE, env=env, inputs=inputs, read_only_dirs=read_only)
            result = (audited if how == "audit" else plain).run(spawn)
            assert result.status == "ok", result
            expected = {path: view[path] for path in view if listing or path in asked}
            assert (
                dict(line.split(" ", 1) for line in result.stdout.decode().splitlines()) == expected
            )
            if how == "audit":
                assert result.audit.used == sorted(p for p in expected if expected[p] != "dir")

    with Session(alone.options(jobs=1)) as plain, Session(alone.options(audit=True)) as audited:
        check()
