"""Each suite, tiny. The `scratch` fixture checks that it leaves nothing."""

import shutil

import pytest

from spawnfs.bench.bazel.offline import offline_bazel
from spawnfs.bench.results import record
from tests.support.host import installable, mounts_under, unavailable


@pytest.fixture
def measure(bench, project):
    """Runs a suite, and returns its record."""

    def measure(*words, scale=0.001):
        once = ["--repeats", 1, "--warm_ups", 0]
        done = bench(*once, *words, "--scale", scale, "--json", "r.json", "--html", "r.html")
        assert done.returncode == 0, done.stderr
        results = record.load(project.root / "r.json")
        assert all(target.measured and target.claim in done.stdout for target in results.targets)
        return results

    return measure


def bounds(results):
    return [f"{target.target:g}{target.unit}" for target in results.targets]


def test_overhead(measure, project):
    project.needs("fuse-cached", "linux-sandbox")
    results = measure("overhead", "--warm_ups", 1, scale=0.01)
    assert bounds(results) == ["1.7x", "8x", "1.5x"]
    assert {len(series.seconds) for each in results.comparisons for series in each.series} == {1}


def test_load(measure, project):
    project.needs("fuse")
    results = measure("load", "-d", "fuse", scale=0.006)
    soak, growth = results.comparisons
    assert "60 spawns from 3 clients" in soak.title
    assert soak.find("fuse").metrics["memory, MB: last tenth"][0] > 1
    assert [each.design for each in growth.series] == [
        f"{count:,} inputs" for count in (600, 6000, 12_000)
    ]
    assert (bounds(results)[0], bounds(results)[-3:]) == ("1.1x", ["12x"] * 3)


def test_ctrl_c_under_load_leaves_nothing(project, scratch, interrupt):
    project.needs("fuse-cached")
    interrupt(
        "load", "-j", 2, when=lambda: mounts_under(scratch) and list(scratch.glob("*/*/*/client-*"))
    )


def test_uploads(measure, project):
    project.needs("fuse-cached", "sandboxed")
    peaks = [each.series[0].metrics for each in measure("uploads").comparisons]
    assert len(peaks) == 3 and all(each["peak, MB"] >= each["idle, MB"] > [1] for each in peaks)


def test_make(measure, project):
    project.write({"build/Makefile": "o: ; echo same > o\nclean: ; rm -f o\n"})
    assert bounds(measure("make:build")) == ["1.15x"]


def test_ninja(measure, bench, project):
    if not shutil.which("ninja"):
        unavailable("ninja is not on PATH")
    manifest = "rule r\n  command = {} > o\nbuild o: r\n"
    project.write({"build/build.ninja": manifest.format("echo same")})
    assert bounds(measure("ninja:build", "ninja")) == ["1.15x", "3%", "11x", "0.5 s"]
    project.write({"build/build.ninja": manifest.format("date +%N")})
    refused = bench("ninja:build", "--repeats", 1)
    assert (refused.returncode, "differs between two builds" in refused.stderr) == (125, True)


@pytest.mark.parametrize(
    ("suite", "major", "designs", "bound"),
    [
        ("bazel-differing", 9, 2, "0.39x"),
        ("bazel-noop", 9, 2, "0.4 s"),
        ("bazel-sandboxfs", 6, 4, "3x"),
    ],
)
def test_bazel(measure, project, suite, major, designs, bound):
    project.needs("fuse-cached", "linux-sandbox")
    with installable(), offline_bazel(major):
        pass
    results = measure(suite)
    assert (len(results.comparisons[0].series), bounds(results)) == (designs, [bound])
