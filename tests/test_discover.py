"""`--discover`, and what an audit says of a command's writes."""

import shlex
import sys

import pytest

from spawnfs import Audit, Batch, SpawnfsError
from tests.project import sh

FILES = {"main.py": "import lib.used", "lib/used.py": "", "lib/unused.py": "", "spare": "", "o": ""}


@pytest.fixture(params=["fuse-cached", "fuse"])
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


@pytest.mark.skipif(sys.platform != "linux", reason="needs Linux")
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


@pytest.mark.skipif(sys.platform != "linux", reason="needs Linux")
def test_it_gives_no_all_clear_for_absolute_paths(project):
    project.needs("fuse-cached", "linux-sandbox").write({"undeclared": ""})
    command = ["--", "cat", project.root / "undeclared"]
    blind = project.cli("run", "--discover", *command).stderr
    assert "absolute path were not seen; to see them, add --sandbox_at_execroot\n" in blind
    seeing = project.cli("run", "--discover", "--sandbox_at_execroot", *command).stderr
    assert "add these flags: -i undeclared\n" in seeing
    assert "not seen" not in seeing


def test_a_failure_does_not_point_to_it_where_it_would_refuse(project):
    failed = project.cli("run", "--stager=copy", "--", "false")
    assert (failed.returncode, "--discover" in failed.stderr) == (1, False)
