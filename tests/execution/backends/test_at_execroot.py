"""`--sandbox_at_execroot`: absolute paths into the execroot see the view, and nothing else."""

import os
import subprocess
import sys

import pytest

from spawnfs import Spawn, SpawnfsError
from spawnfs.staging.stagers.registry import STAGERS
from tests.support.project import sh

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="needs Linux")


@pytest.fixture(params=STAGERS)
def p(request, project):
    project.using(request.param, "linux-sandbox").defaults["sandbox_at_execroot"] = True
    project.write({"src/a": "declared", "src/b": "not declared"})
    return project


@pytest.mark.user
def test_absolute_paths_see_the_view(p):
    script = f"""
        test ! -e {p.root}/src/b; pwd -P; echo $PWD; ls {p.root}/src
        cat {p.root}/src/a > {p.root}/out/o; echo > {p.root}/src/stray
        ln -s {p.root}/src/a {p.root}/out/link; cp -a {p.root}/src/a {p.root}/out/copy
    """
    spawn = sh(script, inputs=["src/a"], outputs=["out/o", "out/link", "out/copy"], cwd="out")
    for _ in range(2):
        assert p.output(spawn).split() == [f"{p.root}/out", f"{p.root}/out", "a"]
        assert (p.read("out/o"), p.read("out/copy")) == ("declared", "declared")
        assert not (p.root / "out/copy").is_symlink()
        assert os.readlink(p.root / "out/link") == f"{p.root}/src/a"
        assert sorted(os.listdir(p.root / "src")) == ["a", "b"]


def test_each_spawn_of_a_batch_has_its_own_view_and_no_source_is_written(p):
    spawns = [sh(f"cat {p.root}/src/*", inputs=[f"src/{name}"]) for name in "aba"]
    seen = [result.stdout for result in p.run(spawns, jobs=1)]
    assert seen == [b"declared", b"not declared", b"declared"]
    if p.defaults["stager"] != "hardlink":
        p.one(sh(f"echo changed > {p.root}/src/a", inputs=["src"]))
        assert p.read("src/a") == "declared"


@pytest.mark.parametrize("shared", [[], ["/tmp"]])
def test_a_writable_path_inside_the_execroot_shows_through(p, shared):
    (p.root / "cache").mkdir()
    spawn = sh("cat src/a > cache/kept", inputs=["src/a"], read_only_dirs=["src"])
    p.output(spawn, sandbox_writable_path=[p.root / "cache", *shared])
    assert p.read("cache/kept") == "declared"


def test_an_undeclared_program_is_named_by_its_absolute_path(p):
    assert "not among the spawn's inputs" in p.one(Spawn([f"{p.root}/src/b"])).error


def test_a_hermetic_sandbox_and_a_debug_shell_have_it_too(project):
    project.using("fuse-cached", "linux-sandbox").write({"d/a": "x", "d/b": ""})
    pairs = [path for path in ("/usr", "/bin", "/lib", "/lib64") if os.path.exists(path)]
    result = project.one(
        sh(f"ls {project.root}/d", inputs=["d/a"], cwd="d"), sandbox_at_execroot=True,
        sandbox_hermetic=True, sandbox_add_mount_pair=pairs, sandbox_debug=True,
    )  # fmt: skip
    assert result.stdout == b"a\n"
    shell = f"{result.details['debug_shell']} -c 'pwd; ls'"
    assert subprocess.check_output(shell, shell=True, text=True) == f"{project.root}/d\na\n"


@pytest.mark.parametrize("stager", ["auto", "copy"])
def test_a_backend_that_cannot_do_it_says_why(project, stager):
    with pytest.raises(SpawnfsError, match="which processwrapper-sandbox does not do"):
        project.one(
            sh("true"), stager=stager, spawn_strategy="processwrapper-sandbox",
            sandbox_at_execroot=True,
        )  # fmt: skip
