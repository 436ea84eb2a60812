"""`--discover`, and what an audit says of a command's writes."""

import json
import shlex
import subprocess
import sys

import pytest

from spawnfs import Audit, Batch, SpawnfsError
from spawnfs.execution.backends.registry import SANDBOXED
from tests.support.narrow_hosts import denying
from tests.support.project import Project, sh, snapshot

linux = pytest.mark.skipif(sys.platform != "linux", reason="needs Linux")
FILES = {"main.py": "import lib.used", "lib/used.py": "", "lib/unused.py": "", "spare": "", "o": ""}


@pytest.fixture(params=["fuse-cached", "fuse-direct", "fuse"])
def p(request, project):
    project.using(request.param).write(FILES)
    return project


@pytest.mark.user
def test_it_finds_what_a_tool_that_lists_directories_uses(p):
    script = "test ! -e o; /usr/bin/python3 -B main.py; echo new > o; mkdir d; echo > d/stray"
    spawn = sh(script, input_sets=["set"], inputs=["spare"], outputs=["o"])
    batch = Batch([spawn], {"set": ["main.py"]})
    assert p.one(batch).status == "failed"
    result = p.one(batch, discover=True)
    assert result.audit == Audit(["main.py"], ["spare"], ["lib/used.py"], ["d/stray"])
    assert p.read("o") == "new\n"
    assert not (p.root / "d").exists()
    assert p.one(batch).status == "failed"


def test_discarded_is_what_was_written_and_not_collected(p):
    script = """
        mkdir empty; echo > tmp; rm tmp; rm lib/unused.py; ln spare linked; ln -s x link
        mv main.py moved; echo new > new; mv -f new lib/used.py; echo > out/f; echo > maybe
    """
    spawn = sh(script, inputs=["."], output_dirs=["out"], optional_outputs=["maybe"])
    assert p.one(spawn, audit=True).audit.discarded == ["lib/used.py", "link", "linked", "moved"]


def test_it_needs_a_stager_that_sees_what_is_used(project):
    with pytest.raises(SpawnfsError, match="so does --discover: copy cannot"):
        project.one(sh("true"), stager="copy", discover=True)


@linux
def test_a_failure_points_to_it_and_its_flags_mend_the_command(project):
    project.needs("fuse-cached", "linux-sandbox").write({"a": "1", "d/b c": "2"})
    command = ["--", "sh", "-c", "cat a 'd/b c' > \"it's\""]
    failed = project.cli("run", "-i", "a", *command)
    assert sum("--discover" in line for line in failed.stderr.splitlines()) == 1
    found = project.cli("run", "--discover", "-i", "a", *command)
    (line,) = [line for line in found.stderr.splitlines() if "add these flags" in line]
    flags = shlex.split(line.partition("flags: ")[2])
    assert flags == ["-i", "d/b c", "-o", "it's"]
    assert "--discover" not in project.cli("run", "-i", "a", *flags, *command).stderr
    assert project.read("it's") == "12"


@linux
@pytest.mark.user
@pytest.mark.parametrize("how", ["audit", "discover"])
@pytest.mark.parametrize("backend", SANDBOXED)
def test_absolute_paths_are_seen(p, backend, how):
    p.using(p.defaults["stager"], backend).write({"tool": "#!/bin/sh", "d/deep": "", "via": ""})
    (p.root / "tool").chmod(0o755)
    (p.root / "link").symlink_to(p.root / "via")
    script = f"cat {p.root}/spare {p.root}/o link; {p.root}/tool; cd {p.root}/d; cat deep"
    inputs = {"renamed": "spare", "main.py": "main.py", "link": {"symlink": f"{p.root}/via"}}
    result = p.one(sh(script, inputs=inputs), **{how: True})
    undeclared = ["d/deep", "o", "tool", "via"]
    assert (result.status, result.audit) == (
        "ok", Audit(["link", "renamed"], ["main.py"], undeclared)
    )  # fmt: skip


@linux
def test_it_says_so_where_it_cannot_see_them(project):
    project.needs("fuse")
    done = project.cli("run", "--discover", "--", "true", prefix=denying("seccomp"))
    assert (done.returncode, "by absolute path cannot be seen" in done.stderr) == (0, True)


PROJECT = {
    "a": "a", "src/one": "1", "src/two": "2", "build/old": "", "-odd": "odd", "void/.keep": "",
    "modules/dep/bin/tool": '#!/bin/sh\ncat "$(dirname "$(readlink -f "$0")")/../data"',
    "modules/dep/data": "data", **{f"many/deep/{n}": "" for n in range(150)},
}  # fmt: skip
PASTED = {
    "modules/bin/tool > o": "--input_link modules/bin/tool -i modules/dep/bin/tool "
    "-i modules/dep/data -o o",
    "cat to-src/one": "-i src/one --input_link to-src",
    "ls src > o": "-i src -o o",
    "cd void && echo in": "--writable_dir void",
    "cat ./-odd": "-i ./-odd",
    "cat many/deep/* a": "-i a -i many/deep",
    "for n in $(seq 120); do cat many/deep/$n; done": "-i many/deep",
    "mkdir out; echo > out/f; touch $(mktemp -u out/XXXXXXXXXX); rm out/??*": "-o out",
    "cp -r src out": "-i src -o out",
    "echo > build/new": "-o build/new",
    "echo new > build/old": "-o build/old",
    "echo new >> build/old": "-i build/old -o build/old",
    "sed -i s/a/b/ a": "-i a -o a",
    "mv a b; echo new > a": "-i a -o a -o b",
    "echo > build/$((999 + 1))": "-i build --output_dir build",
    "echo > $((999 + 1))": "--optional_output 1000",
}


@linux
@pytest.mark.parametrize("script", PASTED)
def test_the_flags_give_what_the_command_gives_with_no_sandbox(p, tmp_path, script):
    plain = Project(tmp_path / "plain", p.home)
    for each in (p, plain):
        each.write({**FILES, **PROJECT})
        (each.root / "modules/dep/bin/tool").chmod(0o755)
        (each.root / "modules/bin").mkdir()
        (each.root / "modules/bin/tool").symlink_to("../dep/bin/tool")
        (each.root / "to-src").symlink_to("src")
    command = ["--stager", p.defaults["stager"], "--", "sh", "-ec", script]
    (line,) = p.cli("run", "--discover", "--json", *command).stdout.splitlines()
    flags = json.loads(line)["flags"]
    assert shlex.join(flags) == PASTED[script]
    pasted = p.cli("run", *flags, *command)
    native = subprocess.run(command[3:], cwd=plain.root, capture_output=True, text=True, check=True)
    assert (pasted.returncode, pasted.stdout) == (0, native.stdout)
    assert snapshot(p.root) == snapshot(plain.root)


@linux
def test_a_write_by_absolute_path_needs_the_view_there(project):
    project.needs("fuse-cached", "linux-sandbox")
    command = ["--", "sh", "-c", f"echo made > {project.root}/o"]
    said = project.cli("run", "--discover", *command).stderr
    assert "add these flags: --sandbox_at_execroot -o o\n" in said
    assert project.cli("run", "--sandbox_at_execroot", "-o", "o", *command).returncode == 0
    assert project.read("o") == "made\n"


@pytest.mark.parametrize(("name", "cause"), [("spare", "not a symbolic link"), ("no", "No such")])
def test_an_input_link_must_be_one(project, name, cause):
    project.write(FILES)
    done = project.cli("run", "--input_link", name, "--", "true")
    assert (done.returncode, cause in done.stderr) == (125, True)


def test_a_failure_does_not_point_to_it_where_it_would_refuse(project):
    failed = project.cli("run", "--stager=copy", "--", "false")
    assert (failed.returncode, "--discover" in failed.stderr) == (1, False)
