"""No spawn gets bytes that its input no longer has."""

import contextlib
import hashlib
import mmap
import os
import time

import pytest

import spawnfs
from spawnfs import Batch, Spawn
from spawnfs.daemon.merkle import blob_path
from spawnfs.execution.attempt import Attempt
from spawnfs.execution.executor import Executor
from spawnfs.execution.planning.plan import plan
from spawnfs.execution.workers import example
from tests.support.host import PYTHON
from tests.support.routes import FUSE, only


def settle():
    time.sleep(0.03)  # Past the clock tick in which no file is trusted anyway.


@contextlib.contextmanager
def mapped(path):
    """A mapping that has stored 1111. Later stores through it move no timestamp."""
    path.write_bytes(b"0000")
    with path.open("r+b") as file:
        mapping = mmap.mmap(file.fileno(), 0)
    with mapping:
        mapping[:] = b"1111"
        settle()
        yield mapping


@pytest.mark.parametrize("as_set", [False, True])
def test_stores_through_a_mapping(route, as_set):
    """One session and one command, so that its cache of digests and the server's are in play."""
    spawn = route.spawn("cat f", inputs=[] if as_set else ["f"], input_sets=["s"] * as_set)

    def read():
        (attempt,) = executor.run(plan(Batch([spawn], {"s": ["f"]}), route.root))
        return attempt.result.stdout + attempt.result.stderr

    with Executor(route.project.options()) as executor:
        with mapped(route.root / "f") as mapping:
            assert read() == b"1111"
            mapping[:] = b"2222"
        assert read() == b"2222"


@pytest.mark.user
@only(*FUSE)
def test_stores_through_a_mapping_between_two_spawns_of_one_batch(route):
    reader = route.spawn("cat d/f", input_sets=["s"])
    (route.root / "d").mkdir()
    with mapped(route.root / "d/f") as mapping, Executor(route.project.options()) as executor:
        seen = []
        for task in plan(Batch([reader, reader], {"s": ["d"]}), route.root):
            task.layout.inputs.batch = "one"
            attempt = Attempt(task, spawnfs.Result(task.id))
            executor.strategies.select(task).run(attempt)
            seen.append(attempt.result.stdout)
            mapping[:] = b"2222"
    assert seen == [b"1111", b"2222"]


@pytest.mark.parametrize("writable", [False, True])
def test_stores_through_a_mapping_reach_a_lasting_view(project, writable):
    project.needs("fuse").write({"f": ""})
    inputs = {"f": {"file": "f", "writable": writable}}
    with spawnfs.view(inputs, execroot=project.root, home=project.home) as view:
        with mapped(project.root / "f") as mapping:
            assert (view / "f").read_text() == "1111"
            mapping[:] = b"2222"
        assert (view / "f").read_text() == "2222"


@pytest.mark.user
def test_asking_for_writers_leaves_the_file_free(tmp_path):
    from spawnfs.vfs.freshness import has_writer

    path = tmp_path / "f"
    path.touch()
    with path.open("rb") as reader:
        assert not has_writer(reader.fileno())
        with open(os.open(path, os.O_WRONLY | os.O_NONBLOCK), "wb"):
            assert has_writer(reader.fileno())
        assert not has_writer(reader.fileno())


@only(*FUSE)
@pytest.mark.parametrize("first", ["stat f", ":"], ids=["after its lookup", "before its lookup"])
@pytest.mark.parametrize("blob", [False, True])
def test_a_digest_vouches_only_for_the_bytes_that_it_came_with(route, first, blob):
    digest = hashlib.sha256(b"good").hexdigest()
    path = blob_path(str(route.root), digest) if blob else f"{route.root}/f"
    inputs = {"f": {"file": path, "digest": digest, "executable": False}}
    route.write({path: "good"})
    settle()
    script = f"{first}; printf evil > {path}; sleep 0.03; cat f || true; printf good > {path}"
    route.run(script, {"sandbox_writable_path": [str(route.root)]}, inputs=inputs)
    assert route.said("cat f", inputs=inputs) == "good"


@only(*FUSE, "symlink-reuse", "copy", "copy-reuse", "sandboxed-worker", "remote")
def test_a_digest_does_not_vouch_for_the_mode(route):
    route.write({"f": "x"})
    settle()
    how = {"inputs": {"f": {"file": "f", "digest": "d"}}}
    script = "cat f; if [ -x f ]; then echo yes; fi"
    assert route.said(script, **how) == "x"
    (route.root / "f").chmod(0o755)
    assert route.said(script, **how) == "xyes\n"


class Bundler:
    """The example worker, which remembers files by their digests."""

    def __init__(self, project, sandboxed, source="f"):
        self.project = project.needs("fuse", "linux-sandbox")
        self.sandboxed, self.source = sandboxed, source
        with open(example.__file__) as file:
            # Lets a test act between the hashing and the reading.
            hook = 'os.system(request["arguments"].pop()); root = request.get('
            project.write({"bundle.py": file.read().replace("root = request.get(", hook)})

    def __call__(self, meanwhile=":"):
        flags = {"content": f"f\nout\n{meanwhile}"}
        spawn = Spawn(
            [PYTHON, "-I", "-S", "bundle.py", "@flags"],
            inputs={"bundle.py": "bundle.py", "f": self.source, "flags": flags},
            outputs=["out"],
            requirements={"supports-workers": "1", "requires-worker-protocol": "json"},
        )
        writable = [str(self.project.root)]
        self.project.one(spawn, worker_sandboxing=self.sandboxed, sandbox_writable_path=writable)
        return self.project.read("out")


@pytest.mark.parametrize("sandboxed", [False, True])
class TestAWorkerThatRemembers:
    def test_stores_through_a_mapping(self, project, sandboxed):
        bundle = Bundler(project, sandboxed)
        with mapped(project.root / "f") as mapping:
            assert bundle() == "1111"
            mapping[:] = b"2222"
        assert bundle() == "2222"

    @pytest.mark.parametrize("source", ["f", {"file": "f", "digest": "d"}])
    def test_an_edit_during_a_request_is_undone(self, project, sandboxed, source):
        bundle = Bundler(project, sandboxed, source)
        project.write({"f": "good"})
        assert bundle(f"printf evil > {project.root}/f") == "evil"
        project.write({"f": "good"})
        assert bundle() == "good"

    def test_an_edit_before_a_request_is_undone(self, project, sandboxed):
        bundle = Bundler(project, sandboxed, {"file": "f", "digest": "d"})
        for text in ("evil", "good"):
            project.write({"f": text})
            assert bundle() == text


@pytest.mark.user
@only("fuse-direct", "fuse")
@pytest.mark.slow
def test_no_spawn_sees_what_another_deletes_replaces_or_moves(route):
    route.write({f"src/{n}": "x" for n in range(150)})
    settle()
    linker = "mkdir o; ln src/* o; stat -c %h src/* | sort -u"
    scripts = [
        linker,
        "rm -rf src",
        linker,
        "cd src; mv -f 0 1; mkdir ../n; mv * ../n; rm -rf ../n",
    ]
    spawns = [route.spawn(script, inputs=["src"]) for script in scripts * 6]
    results = route.project.run(spawns, jobs=6, keep_going=True)
    assert {(result.status, result.stderr) for result in results} == {("ok", b"")}
    assert {result.stdout for result in results[::2]} == {b"2\n"}


@only("fuse-cached")
def test_a_warm_file_in_a_tree_gives_way_to_a_declared_directory(route):
    route.write({"t/x": "x"})
    settle()
    assert route.said("cat t/x", inputs=["t"]) == "x"
    assert route.said("ls t/x", inputs=["t"], writable_dirs=["t/x/y"]) == "y\n"
