import json
import subprocess
import sys


def test_the_load_benchmark_checks_every_output_and_leaves_nothing(project, tmp_path):
    project.needs("fuse")
    scratch = tmp_path / "scratch"
    scratch.mkdir()
    sizes = ["--spawns=60", "--clients=3", "--inputs=100", "--rounds=2", "--stager=fuse"]
    command = ["env", f"TMPDIR={scratch}", sys.executable, "-m", "spawnfs.bench.suites.load", *sizes]
    figures = json.loads(subprocess.check_output(command))
    assert (figures["soak"]["spawns"], figures["soak"]["wrong"]) == (60, 0)
    assert [row["inputs"] for row in figures["scale"]] == [100, 1000, 2000]
    assert list(scratch.iterdir()) == []


def test_the_overhead_benchmark_gives_three_ratios_and_leaves_nothing(project, tmp_path):
    project.needs("fuse-cached", "linux-sandbox")
    scratch = tmp_path / "scratch"
    scratch.mkdir()
    module = [sys.executable, "-m", "spawnfs.bench.suites.overhead", "--repeats=1", "--scale=0.01"]
    lines = subprocess.check_output(["env", f"TMPDIR={scratch}", *module], text=True).splitlines()
    assert [line.split(", target ")[1].split(";")[0] for line in lines] == ["2x", "8x", "1.5x"]
    assert list(scratch.iterdir()) == []
