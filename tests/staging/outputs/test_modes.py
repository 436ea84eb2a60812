"""Inputs have their sources' modes, and outputs those that the command would have given them."""

import os
import stat
import subprocess

import pytest

from tests.support.project import Project
from tests.support.routes import LANDINGS, REMOTE, ROUTES, only

REAL_FILES = [name for name in ROUTES if not name.startswith("symlink")]
MODES = {
    "key": 0o600, "tool": 0o750, "fixed": 0o444, "shared": 0o664, "tree/f": 0o640,
    "tree/in/f": 0o644, "tree/in": 0o700, "tree": 0o750,
    "above/below/f": 0o644, "above/below": 0o711, "above": 0o700,
}  # fmt: skip
INPUTS = ["key", "tool", "fixed", "shared", "tree", "above/below/f"]


@pytest.fixture(params=[0o022, 0o077, 0o002], ids=oct)
def umask(request, route):
    before = os.umask(request.param)
    yield request.param
    os.umask(before)


def modes(root):
    found = {str(path.relative_to(root)): path.lstat().st_mode for path in root.rglob("*")}
    return {path: stat.filemode(mode) for path, mode in found.items()}


def furnish(project):
    project.write({name: "" for name in MODES if not any(n.startswith(f"{name}/") for n in MODES)})
    for name, mode in MODES.items():
        (project.root / name).chmod(mode)


@pytest.mark.user
@only(*REAL_FILES)
def test_outputs_have_the_modes_that_they_have_with_no_sandbox(route, tmp_path, umask):
    plain = Project(tmp_path / "plain", None)
    script = (
        'all="key tool fixed shared tree above"; mkdir -p out/plain out/kept new/private; '
        "cp -r $all out/plain; cp -a $all out/kept; "
        "echo > made; echo > chosen; chmod 604 chosen; echo > new/private/f"
    )
    if route.name not in REMOTE:  # The protocol says nothing of an output's parents.
        script += "; chmod 700 new/private"
    for each in (route.project, plain):
        furnish(each)
    subprocess.run(script, shell=True, cwd=plain.root, check=True)
    outputs = ["made", "chosen", "new/private/f"]
    route.said(script, inputs=INPUTS, outputs=outputs, output_dirs=["out"])
    assert modes(route.root) == modes(plain.root)


@only(*REAL_FILES)
def test_the_root_and_an_outputs_parents_have_their_modes_too(route):
    furnish(route.project)
    route.root.chmod(0o775)
    assert route.said("stat -c %a . above; echo > above/o", outputs=["above/o"]) == "775\n700\n"


@only(*REAL_FILES)
def test_a_change_of_mode_reaches_the_next_spawn(route):
    furnish(route.project)
    for mode in (0o755, 0o700, 0o770):
        for name in ("tool", "tree/in", "above"):
            (route.root / name).chmod(mode)
        assert (
            route.said("stat -c %a tool tree/in above", inputs=INPUTS).split() == [f"{mode:o}"] * 3
        )


@only(*REAL_FILES)
def test_making_an_input_executable_opens_it_to_nobody_new(route):
    furnish(route.project)
    inputs = {"a": {"file": "key", "executable": True}, "b": {"file": "tool", "executable": False}}
    assert route.said("stat -c %a a b", inputs=inputs).split() == ["700", "640"]


@only(*LANDINGS)
def test_what_the_user_made_private_stays_so(route):
    route.write({"token": "", "d/token": "", "d/open": ""})
    route.said("echo > later", outputs=["later"])
    for name, mode in {"token": 0o600, "d/token": 0o640, "d": 0o750, "later": 0o600}.items():
        (route.root / name).chmod(mode)
    before = modes(route.root)
    for _ in range(2):
        script = "for f in token d/token d/open later; do echo new > $f; done"
        route.said(script, outputs=["token", "later"], output_dirs=["d"])
        assert modes(route.root) == before


@only(*LANDINGS)
def test_a_mode_that_a_command_chose_does_not_bind_the_next(route):
    for mode in ("600", "755", "644"):
        route.said(f"echo > o; chmod {mode} o", outputs=["o"])
        assert oct((route.root / "o").stat().st_mode).endswith(mode)


@only("local")
def test_a_source_keeps_its_mode_when_a_link_to_it_replaces_a_private_file(route):
    furnish(route.project)
    route.said("ln shared key", outputs=["key"])
    assert modes(route.root)["shared"] == "-rw-rw-r--"
