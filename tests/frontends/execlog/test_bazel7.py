"""What real Bazel 7 does otherwise than Bazel 9, and what only its own C++ rules can show."""

import json
from pathlib import Path

import pytest

from spawnfs.staging.stagers.registry import STAGERS
from tests.frontends.bazel import example_workspace

FORMATS = ["json", "compact"]
RULES = """
def _odd(ctx):
    alias = ctx.actions.declare_file("aliàs")
    ctx.actions.symlink(output = alias, target_file = ctx.file.made)
    exe = ctx.actions.declare_file("odd.sh")
    ctx.actions.run_shell(outputs = [exe], command = "touch " + exe.path, env = {"É": "日本"})
    runfiles = ctx.runfiles(
        files = [alias] + ctx.files.data,
        symlinks = {"rénamed": ctx.file.made, "../ext/renamed": ctx.file.made},
        root_symlinks = {"töp": ctx.file.made},
    )
    return DefaultInfo(executable = exe, runfiles = runfiles)

odd = rule(_odd, executable = True, attrs = {
    "made": attr.label(allow_single_file = True),
    "data": attr.label_list(allow_files = True),
})
"""
TARGETS = """
tree(name = "tré", cmd = 'echo 1 > "$1/ö"')
link(name = "lïnk", target = "../dänglïng")
use(name = "usé", srcs = [":lïnk", "é", "Ã©", "日本"], cmd = 'readlink "$1"; shift; cat "$@"')
odd(name = "odd", made = ":gen", data = [":tré", "é", "@ext//:é"])
py_binary(name = "py", srcs = ["py.py"], data = ["@ext//:d/m.py"])
use(
    name = "runfiles",
    tools = [":odd", ":py"],
    cmd = 'for t; do find -L "$t".runfiles -type f | sort | xargs cksum; done',
)
cc_test(name = "top", srcs = ["//lib:main.cc"], deps = ["//lib"])
"""
LIBRARY = """
exports_files(["main.cc"])
cc_library(name = "lib", srcs = ["lib.cc"], visibility = ["//visibility:public"])
cc_test(name = "below", srcs = ["main.cc"], deps = [":lib"])
"""
FILES = {
    "odd.bzl": RULES,
    "é": "1",
    "Ã©": "2",
    "日本": "3",
    "py.py": "",
    "ext/WORKSPACE": "",
    "ext/BUILD": 'exports_files(["é", "d/m.py"])',
    "ext/é": "4",
    "ext/d/m.py": "pass",
    "lib/BUILD": LIBRARY,
    "lib/lib.cc": "int seven() { return 7; }",
    "lib/main.cc": "int seven(); int main() { return seven() != 7; }",
}
BIN = "bazel-out/k8-fastbuild/bin"


@pytest.fixture(scope="module")
def built():
    """The execroot, and a directory with a log in each format and one of hits in a cache."""
    with example_workspace(7) as bazel:
        top, logs = bazel.workspace, bazel.scratch
        targets = (top / "BUILD").read_text() + TARGETS
        repository = 'workspace(name = "ws")\nlocal_repository(name = "ext", path = "ext")'
        files = {**FILES, "BUILD": f'load(":odd.bzl", "odd")\n{targets}', "WORKSPACE": repository}
        for name, text in files.items():
            (top / name).parent.mkdir(parents=True, exist_ok=True)
            (top / name).write_text(text)
        for name in FORMATS:
            bazel.run("clean")
            # The first round fills the cache, and the second only reads it.
            flag = f"--execution_log_compact_file={logs}/cached"
            bazel.run("build", "//:hello", f"--disk_cache={logs}/cache", flag)
            flag = f"--execution_log_{name}_file={logs}/{name}"
            bazel.run("test", "//:usé", "//:runfiles", "//:top", "//lib:below", flag)
        yield Path(bazel.run("info", "execution_root").stdout.strip()), logs


def imported(project, built, name, *options):
    done = project.cli("import-execlog", built[1] / name, "--execroot", built[0], *options)
    assert done.returncode == 0, done.stderr
    return done


@pytest.fixture(scope="module")
def _spawn_files():
    return {}


@pytest.fixture
def spawn_files(project, built, _spawn_files):
    """The text of each format's spawn file. It replays anywhere, so it is imported once."""
    for name in FORMATS:
        if name not in _spawn_files:
            _spawn_files[name] = imported(project, built, name, "--strict").stdout
    return _spawn_files


def spawn_of(spawn_file, description):
    """With the inputs of its sets among its own."""
    document = json.loads(spawn_file)
    (spawn,) = [each for each in document["spawns"] if each["description"] == description]
    for each in spawn.get("input_sets", ()):
        spawn.setdefault("inputs", {}).update(document["input_sets"][each])
    return spawn


@pytest.mark.parametrize("name", FORMATS)
def test_text_is_spelled_as_in_the_workspace(built, spawn_files, name):
    spawn = spawn_of(spawn_files[name], "Use //:usé")
    assert spawn["argv"][-3:] == ["é", "Ã©", "日本"]
    assert spawn["outputs"] == [f"{BIN}/usé.txt"]
    assert spawn["inputs"] == {
        f"{BIN}/lïnk": {"symlink": "../dänglïng"},
        **{path: f"{built[0]}/{path}" for path in ("é", "Ã©", "日本")},
    }
    assert spawn_of(spawn_files[name], "Action //:odd")["env"] == {"É": "日本"}


def test_external_runfiles_are_in_both_places(built, spawn_files):
    listed, laid_out = (spawn_of(spawn_files[n], "Use //:runfiles")["inputs"] for n in FORMATS)
    assert laid_out.keys() == listed.keys()
    for place in "ext", "ws/external/ext":
        assert laid_out[f"{BIN}/odd.sh.runfiles/{place}/é"] == f"{built[0]}/external/ext/é"
        assert laid_out[f"{BIN}/odd.sh.runfiles/{place}/renamed"] == f"{BIN}/gen.txt"
        assert laid_out[f"{BIN}/py.runfiles/{place}/d/__init__.py"] == {"empty": True}


def test_json_finds_external_runfiles_without_their_tree(project, built):
    tree = built[0] / BIN / "odd.sh.runfiles"
    away = tree.rename(f"{tree}.away")
    try:
        document = json.loads(imported(project, built, "json").stdout)
    finally:
        away.rename(tree)
    (inputs,) = [each["inputs"] for each in document["spawns"] if "runfiles.txt" in each["id"]]
    # The workspace's own `é` has the same size.
    for place in "ext", "ws/external/ext":
        assert inputs[f"{BIN}/odd.sh.runfiles/{place}/é"] == f"{built[0]}/external/ext/é"


@pytest.mark.parametrize("name", FORMATS)
@pytest.mark.parametrize("route", [*STAGERS, "local"])
def test_dynamically_linked_tests_pass_and_outputs_match(project, built, spawn_files, name, route):
    project.write({"spawns.json": spawn_files[name]})
    if route != "local":
        project.needs(route, "linux-sandbox")
    option = "--spawn_strategy=local" if route == "local" else f"--stager={route}"
    ran = project.cli("run", "--json", option, "spawns.json")
    assert ran.returncode == 0, ran.stdout + ran.stderr
    results = {each["id"]: each["status"] for each in map(json.loads, ran.stdout.splitlines())}
    assert results["TestRunner //:top"] == results["TestRunner //lib:below"] == "ok"
    said = project.cli(
        "import-execlog", built[1] / name, "--execroot", built[0], "--compare_outputs", "."
    ).stderr
    assert "outputs match" in said
    # A test's XML report holds its duration.
    assert [line for line in said.splitlines()[1:] if not line.endswith("test.xml")] == []


@pytest.mark.parametrize("name", FORMATS)
def test_tests_alone_use_bazels_own_library_links(project, built, name):
    imported(project, built, name, "--mnemonic=TestRunner", "-o", "spawns.json")
    ran = project.needs("symlink").cli("run", "--stager=symlink", "spawns.json")
    assert ran.returncode == 0, ran.stderr
    assert not (project.root / BIN).exists()


@pytest.mark.parametrize("check", ["--check", "--nocheck"])
def test_a_cache_hit_leaves_no_parameter_file_and_the_flag_is_named(project, built, check):
    said = imported(project, built, "cached", check).stderr
    assert f"1, such as '{BIN}/hello.o-0.params'" in said and "--materialize_param_files" in said
    assert "parameter files" not in imported(project, built, "compact", check).stderr
