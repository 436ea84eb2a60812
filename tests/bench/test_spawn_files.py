"""Benchmarking a user's own spawns, and bad input."""

import json
import os

import pytest

from spawnfs.bench.results import record
from tests.support.host import counts_reads, expect_reads
from tests.support.narrow_hosts import CONTAINER
from tests.support.project import snapshot

QUICK = ("--repeats", 1, "-d", "local,symlink")


def shell(script, **fields):
    return {"argv": ["sh", "-ec", script], **fields}


def test_the_users_files_are_never_touched(bench, project, tmp_path):
    project.needs("fuse-cached", "sandboxed")
    (tmp_path / "outside").write_text("far\n")
    first = shell(
        "cat src/a far link >out/one; echo stray >stray",
        inputs={"far": "../outside", "link": {"symlink": "src/a"}},
        input_sets=["sources"],
        outputs=["out/one"],
    )
    second = shell(
        'test "$(cat out/one)" = "$(printf "near\\nfar\\nnear")"; cp out/one out/tree/two',
        inputs={"out/one": {"file": f"{project.root}/out/one"}},
        output_dirs=["out/tree"],
    )
    batch = {"input_sets": {"sources": ["src"]}, "spawns": [second, first]}
    project.write({"src/a": "near\n", "out/one": "mine", "out/tree/kept": "mine too"})
    project.write({"spawns.json": json.dumps(batch)})
    before = snapshot(project.root)
    done = bench("spawns.json", *QUICK, "-d", "fuse-cached", "--json", tmp_path / "r.json")
    assert done.returncode == 0, done.stderr
    assert snapshot(project.root) == before
    (comparison,) = record.load(tmp_path / "r.json").comparisons
    assert {series.spawns for series in comparison.series} == {2}


def test_an_output_behind_a_link_is_refused(bench, project, tmp_path):
    (tmp_path / "real").mkdir()
    (tmp_path / "real/result").write_text("mine")
    (project.root / "tree").mkdir()
    (project.root / "tree/link").symlink_to(tmp_path / "real")
    spawns = [shell("true", inputs=["tree"]), shell("true", outputs=["tree/link/result"])]
    done = bench("-", *QUICK, stdin=spawns)
    assert done.returncode == 125
    assert "tree/link" in done.stderr
    assert (tmp_path / "real/result").read_text() == "mine"


def test_differing_outputs_are_named_first_with_their_causes(bench, project):
    project.write({"a": ""})
    scripts = {
        "kind": "(test -L a && echo link || echo file) >kind",
        "later": "cat kind >later",
        "clock": "date +%N >clock",
        "source": "realpath a >source",
        "same": "cat a >same",
    }
    spawns = [
        shell(script, id=name, inputs=["kind" if name == "later" else "a"], outputs=[name])
        for name, script in scripts.items()
    ]
    done = bench("-", *QUICK, "--json", "r.json", stdin=spawns)
    assert done.returncode == 125
    assert "'kind' of spawn 'kind' differs between local and symlink" in done.stderr
    assert done.stdout.index("Likely cause") < done.stdout.index("ms per spawn")
    (comparison,) = record.load(project.root / "r.json").comparisons
    causes = {each.spawn: each.cause for each in comparison.differences}
    expected = {
        "kind": "a link from",
        "later": "reads an output",
        "clock": "time",
        "source": "path",
    }
    assert causes.keys() == expected.keys()
    assert all(words in causes[name] for name, words in expected.items()), causes
    assert (again := bench("--load", "r.json")).returncode == 0
    assert again.stdout == done.stdout


def test_every_design_runs_at_one_path(bench, project):
    project.needs("fuse-cached", "linux-sandbox").needs("fuse", "landlock-sandbox")
    project.write({"src/a.c": "int main(void) { return 0; }\n"})
    spawns = [
        shell("gcc -g -c ../a.c -o a.o", cwd="out", inputs={"a.c": "src/a.c"}, outputs=["out/a.o"]),
        shell(
            "cat flags in >where; pwd -P >>where; test ! -e stray; touch stray",
            inputs={"flags": {"content": "-g"}, "in": "out/a.o"},
            outputs=["where"],
        ),
    ]
    others = "hardlink,fuse-cached,fuse@landlock-sandbox,fuse-cached@processwrapper-sandbox"
    done = bench("-", *QUICK, "-d", others, "--json", "r.json", stdin=spawns)
    assert done.returncode == 0, done.stdout + done.stderr
    (comparison,) = record.load(project.root / "r.json").comparisons
    assert comparison.unread == 0
    assert all(series.cpu_seconds > 0 for series in comparison.series)


def test_without_namespaces_the_directory_is_named_as_the_cause(bench, project):
    project.needs("copy", "landlock-sandbox")
    spawn = shell("pwd -P >where", outputs=["where"])
    done = bench("-", "--repeats", 1, "-d", "local,copy", stdin=spawn, prefix=CONTAINER)
    assert done.returncode == 125
    assert "it records the path of its directory" in done.stdout
    assert "Skipped one path for every design" in done.stdout


@counts_reads
@pytest.mark.parametrize("workload", ["spawns.json", "all-read"])
def test_no_design_disturbs_another(bench, project, tmp_path, workload):
    """A cache that another design had spoilt would ask the daemon for every file again."""
    project.needs("fuse-cached", "sandboxed")
    names = [f"src/{number}" for number in range(20)]
    project.write({**dict.fromkeys(names, "text"), "../outside": "far"})
    inputs = {**{name: name for name in names}, "src/far": "../outside"}
    project.write(
        {"spawns.json": json.dumps(shell("cat src/* >all", inputs=inputs, outputs=["all"]))}
    )
    before = (tmp_path / "outside").stat().st_ctime_ns

    def requests(others):
        words = ["--repeats", 3, "--scale", 0.002, "--targets", "-d", f"fuse-cached{others}"]
        assert bench(workload, *words, "--json", "r.json").returncode == 0
        return record.load(project.root / "r.json").comparisons[0].find("fuse-cached").requests

    alone = requests("")
    expect_reads(max(alone, requests(",local,hardlink")), alone)
    assert (tmp_path / "outside").stat().st_ctime_ns == before


def test_commands_that_read_past_their_view_are_warned_of(bench, project):
    project.needs("fuse-cached", "linux-sandbox").write({"a": ""})
    shown = f"--sandbox_add_mount_pair={project.root}"
    spawn = shell(f"cat {project.root}/a >b", inputs=["a"], outputs=["b"])
    assert "100% of the spawns read nothing" in bench("-", *QUICK, shown, stdin=spawn).stdout
    spawn["argv"][-1] = f"cat {project.root}/a >{project.root}/b"
    done = bench("-", *QUICK, "--sandbox_at_execroot", stdin=spawn)
    assert (done.returncode, "read nothing" in done.stdout) == (0, False), done.stderr
    assert os.listdir(project.root) == ["a"]


def test_sampling_ends_with_the_budget(bench, project):
    done = bench("-", "-d", "local,symlink", "--budget", 1e-9, "--json", "r", stdin=shell("true"))
    assert done.returncode == 0, done.stderr
    (comparison,) = record.load(project.root / "r").comparisons
    assert [len(series.seconds) for series in comparison.in_state("warm")] == [3, 3]


@pytest.mark.parametrize("script", ["echo noise; echo broken >&2", "echo broken"])
def test_a_failing_spawn_is_named_with_what_it_said(bench, script):
    done = bench("-", *QUICK, stdin=shell(f"{script}; exit 3", id="bad"))
    assert done.returncode == 125
    assert "spawn 'bad' failed under local: exit code 3: broken" in done.stderr


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["spars"], "did you mean 'sparse'"),
        (["walk", "-d", "fuze"], "unknown design 'fuze'"),
        (["walk", "-d", "fuse@jail"], "unknown backend 'jail'"),
        (["walk", "-d", "bindfs", "--scale", "0.001"], "none of the designs can run it"),
        (["walk", "--scale", "nan"], "--scale"),
        (["walk", "--budget", "nan"], "--budget"),
        (["walk", "--budget", "5", "--repeats", "5"], "takes no --budget"),
        (["walk", "--html", "nowhere/r.html"], "cannot write a report to nowhere/r.html"),
        (["ninja:nowhere"], "'ninja:nowhere' names no directory"),
        (["overhead", "-d", "local"], "takes no -d"),
        (["load", "-d", "symlink"], "symlink does not use"),
        (["empty.json"], "empty.json has no spawns"),
        (["empty.json", "--json", "empty.json"], "would overwrite empty.json"),
        (["--load", "empty.json"], "empty.json is not a result"),
        (["--load", "empty.json", "--html", "empty.json"], "would overwrite empty.json"),
        (["--load", "a", "--load", "b", "--load", "c"], "an old one and a new one"),
        (["--load", "a", "--load", "b", "--json", "c"], "--json holds one run"),
        (["--load", "a", "--entry_latency", "1ms"], "runs nothing"),
        (["--entry_latency", "200"], "--entry_latency: '200' is not a delay"),
        (["ninja", "--entry_latency", "1ms"], "takes no delay"),
        (["history:ninja"], "has no history"),
        (["history:spars"], "did you mean 'sparse'"),
        (["-d", "symlink+mount-each"], "symlink has no setting 'mount-each'"),
        (["-d", "cp-rs", "--entry_latency", "0,1ms"], "cp-rs: --entry_latency cannot delay"),
        (["-d", "sandboxfs:true", "--request_latency", "1ms"], "--request_latency cannot delay"),
        (["-d", "sandboxfs:true", "--whole_commands"], "drop --whole_commands"),
        (["-d", "sandboxfs:"], "names no program"),
        (["-d", "sandboxfs:nowhere"], "'nowhere' is not on PATH"),
        (["-d", "sandboxfs:./nowhere"], "'./nowhere' does not exist"),
        (["-d", "sandboxfs:./empty.json"], "is not an executable file"),
    ],
)
def test_bad_input(bench, project, words, message):
    project.write({"empty.json": "[]"})
    done = bench(*words)
    assert done.returncode == 125
    assert message in done.stderr
