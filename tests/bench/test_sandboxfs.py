"""`-d sandboxfs:PROGRAM`, with ours and with broken ones. `scratch` checks for mounts."""

import json
import shlex

import pytest

from spawnfs import SpawnfsError
from spawnfs.bench import run
from spawnfs.bench.lab import designs, fuse_program, sandboxfs
from spawnfs.bench.lab.experiment import Experiment
from tests.support.host import mounts_under


@pytest.fixture(autouse=True)
def _fuse(project):
    project.needs("fuse", "sandboxed")


@pytest.mark.user
def test_any_kind_of_input_gives_what_our_own_stager_gives(bench, project):
    project.write({"src/a b.txt": "a", "src/deep/é": "e", "tree/t/u": "u"})
    (project.root / "tree/empty").mkdir()
    (project.root / "tree/link").symlink_to("t/u")
    script = (
        "mkdir -p out/d && find src tree moved -printf '%p %y\\n' | sort >out/d/list && "
        "cat src/a* src/deep/* moved/name tree/link >>out/d/list"
    )
    inputs = {name: name for name in ("src/a b.txt", "src/deep/é", "tree")}
    spawn = {
        "argv": ["sh", "-c", script], "output_dirs": ["out/d"],
        "inputs": {**inputs, "moved/name": "src/a b.txt"},
    }  # fmt: skip
    second = {"argv": ["cp", "out/d/list", "copy"], "inputs": ["out/d/list"], "outputs": ["copy"]}
    project.write({"s.json": json.dumps([spawn, second])})
    done = bench("s.json", "-d", "fuse,sandboxfs:sandboxfs", "--repeats", 1)
    assert done.returncode == 0, done.stderr
    assert "differs" not in done.stdout
    assert "not those of sandboxfs:sandboxfs" in done.stdout


def test_a_programs_path_may_hold_what_other_designs_are_split_at():
    assert designs.parse("sandboxfs:/a@b/c+d").program == "/a@b/c+d"
    chosen = designs.parse("sandboxfs:/a@b@linux-sandbox")
    assert (chosen.program, chosen.strategy) == ("/a@b", "linux-sandbox")


# Each stands around our own program, which is $REAL. MUTE mounts, and takes no requests.
MUTE = '"$REAL" "$@" </dev/null >/dev/null & '


@pytest.mark.parametrize(
    ("script", "message"),
    [
        ("echo no licence >&2; exit 3", "did not mount: it exited with 3: no licence"),
        ("exec sleep 600", "did not mount within"),
        (MUTE + "read -r _; echo broke >&2; exit 4", "did not answer: it exited with 4: broke"),
        (MUTE + "read -r _; kill -9 $! $$", "did not answer: it died of signal 9"),
        (MUTE + "read -r _; kill -STOP $!; wait", "did not answer within"),
        (MUTE + "read -r _; echo Done; wait", "answered 'Done', which is no reply"),
        (MUTE + """read -r _; echo '{"id":"7"}'; wait""", "for the sandbox '7' when asked about"),
        (MUTE + """read -r _; echo '{"id":"0","error":"full"}'; wait""", "refused a request: full"),
        (MUTE + """read -r _; echo '{"id":"0"}'; wait""", "but does not show it"),
    ],
)
def test_a_program_that_fails_is_named_with_the_cause(
    scratch, tmp_path, monkeypatch, script, message
):
    def lose_patience():
        monkeypatch.setattr(fuse_program, "_ANSWER_SECONDS", 0.2)

    if "mount within" in message:
        lose_patience()
    elif "answer within" in message:  # Only once it has mounted, however long that takes.
        client = sandboxfs.Sandboxfs
        monkeypatch.setattr(
            sandboxfs, "Sandboxfs", lambda *given: lose_patience() or client(*given)
        )
    monkeypatch.setattr(fuse_program, "_EXIT_SECONDS", 10 if ": it " in message else 0)
    real = shlex.quote(sandboxfs.find("sandboxfs"))
    (program := tmp_path / "program").write_text(f"#!/bin/sh\nREAL={real}\n{script}\n")
    program.chmod(0o755)
    how = {"scratch": str(scratch), "scale": 0.001, "repeats": 1}
    with pytest.raises(SpawnfsError, match=f"{program}.*{message}"):
        run.run(Experiment(workloads=["actions"], designs=[f"sandboxfs:{program}"], **how))


@pytest.mark.user
def test_a_program_that_dies_under_a_command_is_the_cause_that_is_named(bench, project, tmp_path):
    real, pid = shlex.quote(sandboxfs.find("sandboxfs")), tmp_path / "pid"
    project.write({"program": f'#!/bin/sh\necho $$ >{pid}; exec {real} "$@"\n', "a": "a"})
    (project.root / "program").chmod(0o755)
    spawn = {"argv": ["sh", "-c", f"kill -9 $(cat {pid}); cat a"], "inputs": ["a"]}
    project.write({"s.json": json.dumps(spawn)})
    done = bench("s.json", "-d", "sandboxfs:./program@processwrapper-sandbox", "--repeats", 1)
    assert done.returncode == 125
    assert "./program did not answer: it died of signal 9" in done.stderr


def test_ctrl_c_ends_the_program_and_its_mount(scratch, interrupt):
    words = ["actions", "--scale", 0.01, "--repeats", 1000, "-d", "sandboxfs:sandboxfs"]
    interrupt(*words, when=lambda: mounts_under(scratch))
