import json
import subprocess
import sys


def test_the_load_benchmark_checks_every_output_and_leaves_nothing(project, tmp_path):
    project.needs("fuse")
    scratch = tmp_path / "scratch"
    scratch.mkdir()
    sizes = ["--spawns=60", "--clients=3", "--inputs=100", "--rounds=2", "--stager=fuse"]
    command = ["env", f"TMPDIR={scratch}", sys.executable, "-m", "spawnfs.bench.load", *sizes]
    figures = json.loads(subprocess.check_output(command))
    assert (figures["soak"]["spawns"], figures["soak"]["wrong"]) == (60, 0)
    assert [row["inputs"] for row in figures["scale"]] == [100, 1000, 2000]
    assert list(scratch.iterdir()) == []
