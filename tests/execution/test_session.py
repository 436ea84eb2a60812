"""`spawnfs.Session`, and the ways in which the API takes paths."""

from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import psutil
import pytest

import spawnfs
from spawnfs import Options, Session, Spawn, SpawnfsError
from tests.support.project import eventually, processes_of, sh, sleep_marker
from tests.support.routes import ROUTES, Route

pytestmark = pytest.mark.user


@pytest.mark.parametrize("name", ROUTES)
def test_threads_submit_spawns_as_they_become_ready(project, request, name):
    route = Route(project, name, request)

    def chain(top):
        for text in ("one", "two"):  # The same size, and most likely the same tick.
            route.write({f"{top}/a": text})
            for source, output in (("a", "b"), ("b", "c")):
                paths = f"{top}/{source}", f"{top}/{output}"
                spawn = route.spawn(
                    "cat {} > {}".format(*paths), inputs=paths[:1], outputs=paths[1:]
                )
                assert session.run(spawn).status == "ok"
            assert route.read(f"{top}/c") == text

    with Session(project.options()) as session, ThreadPoolExecutor(3) as pool:
        list(pool.map(chain, "xyz"))
    assert project.leftovers() == []


def test_it_keeps_its_launcher_and_its_connection(alone):
    alone.using("copy", "processwrapper-sandbox")
    before = set(psutil.Process().children())
    with Session(alone.options(stager="fuse")) as session:
        assert len({session.run(sh("echo $PPID")).stdout for _ in range(5)}) == 1
        assert alone.status()["clients"] == 1
    assert set(psutil.Process().children()) == before


@pytest.mark.parametrize("jobs", [None, 1])
def test_only_jobs_bounds_how_many_run_at_once(project, jobs):
    project.using("auto", "local")
    alone = "mkdir lock; sleep 0.05; rmdir lock"
    together = "touch $$.here; until test $(ls *.here | wc -l) = 6; do sleep 0.02; done"
    with Session(project.options(jobs=jobs)) as session, ThreadPoolExecutor(6) as pool:
        results = pool.map(session.run, [sh(alone if jobs else together, timeout=60)] * 6)
        assert [result.status for result in results] == ["ok"] * 6


def test_a_failure_or_bad_input_spoils_nothing(project):
    with Session(project.options()) as session:
        assert session.run(sh("exit 3")).exit_code == 3
        assert session.run(sh("sleep 60", timeout=0.1)).status == "timeout"
        for bad in (Spawn([]), Spawn(["true"], input_sets=["s"]), "true"):
            with pytest.raises(SpawnfsError):
                session.run(bad)
        assert session.run(sh("echo ok")).stdout == b"ok\n"
    with pytest.raises(SpawnfsError, match="closed"):
        session.run(sh("true"))


def test_an_exception_kills_what_still_runs(project):
    marker = sleep_marker(3600)
    with ThreadPoolExecutor() as pool:
        with pytest.raises(KeyError), Session(project.options()) as session:
            run = pool.submit(session.run, sh(f"sleep {marker}"))
            eventually(lambda: processes_of(marker))
            raise KeyError
        assert (run.result().error, processes_of(marker)) == ("cancelled", [])


def test_a_path_object_does_wherever_a_path_or_an_argument_does(project, tmp_path):
    project.write({"a": "a", "d/b": "b"})
    a, d = Path("a"), project.root / "d"
    mapped = {Path("x"): a, Path("y"): {"file": a}, "t": {"tree": d}, "l": {"symlink": Path("x")}}
    spawns = [
        Spawn([Path("/bin/cp"), a, Path("o/a")], inputs=[a, d], outputs=[project.root / "o/a"]),
        sh(
            'cat x y t/b l > "$TO/f"', inputs=mapped, output_dirs=[Path("p")], env={"TO": Path("p")}
        ),
    ]
    paths = {"sandbox_base": tmp_path / "base", "sandbox_add_mount_pair": [d]}
    assert [result.outputs for result in project.run(spawns, **paths)] == [["o/a"], ["p"]]
    assert project.read("p/f") == "aaba"
    with spawnfs.view([d / "b"], execroot=project.root, home=project.home) as view:
        assert (view / "d/b").read_text() == "b"


def test_a_lone_string_is_never_split(project):
    lone = Options(spawn_strategy="worker,local", sandbox_block_path="/ab", remote_header="a=b")
    assert (lone.spawn_strategy, lone.sandbox_block_path) == (["worker", "local"], ["/ab"])
    assert lone.remote_header == ["a=b"]
    with pytest.raises(SpawnfsError, match="pairs"):
        Options(strategy_regexp=("ab", "cd"))
    with pytest.raises(SpawnfsError, match=r"'s\.json' is not a Spawn"):
        project.run("s.json")
    for name in ("argv", "inputs", "outputs", "output_dirs", "tools", "input_sets"):
        with pytest.raises(SpawnfsError, match="array"):
            project.run(Spawn(**{"argv": ["true"], name: "ab"}))
