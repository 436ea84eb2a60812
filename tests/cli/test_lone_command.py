"""`spawnfs run -- COMMAND` behaves as the command alone would."""

import subprocess
import sys

import pytest

pytestmark = [pytest.mark.user, pytest.mark.skipif(sys.platform != "linux", reason="needs Linux")]


class TestALoneCommand:
    def test_prints_as_it_goes(self, each, host):
        gate, strategy = host / "go", each.defaults["spawn_strategy"][0]
        script = f"echo out; echo err >&2; until test -e {gate}; do sleep 0.02; done; echo end"
        with each.start("run", "--spawn_strategy", strategy, "--", "sh", "-c", script) as run:
            try:
                assert (run.stdout.readline(), run.stderr.readline()) == ("out\n", "err\n")
            finally:
                gate.touch()
            assert (run.stdout.read(), run.wait()) == ("end\n", 0)

    def test_may_print_any_amount(self, sandbox):
        with sandbox.start("run", "--", "head", "-c", "70M", "/dev/zero") as run:
            counted = subprocess.run(["wc", "-c"], stdin=run.stdout, capture_output=True)
        assert (int(counted.stdout), run.returncode) == (70 << 20, 0)

    def test_learns_that_its_reader_has_gone(self, sandbox):
        with sandbox.start("run", "--", "yes") as run:
            assert run.stdout.readline() == "y\n"
            run.stdout.close()
            assert run.wait() == 141

    def test_ends_at_a_signal_though_its_reader_has_paused(self, sandbox):
        with sandbox.start("run", "--", "yes") as run:
            run.stdout.readline()
            run.terminate()
            assert run.wait() == 143

    @pytest.mark.parametrize("flags", [[], ["--json"]])
    def test_takes_absolute_paths_inside_the_execroot(self, sandbox, tmp_path, flags):
        sandbox.write({"d/a": "a"})
        (tmp_path / "link").symlink_to(sandbox.root)
        paths = ["-i", tmp_path / "link/d/a", "-o", sandbox.root / "out"]
        assert sandbox.cli("run", *flags, *paths, "--", "cp", "d/a", "out").returncode == 0
        assert sandbox.read("out") == "a"
        outside = sandbox.cli("run", *flags, "-i", "/etc/passwd", "--", "true")
        assert outside.returncode == 125 and "outside the execroot" in outside.stderr

    def test_imports_little(self, sandbox):
        done = sandbox.cli("run", "--", "true", env={"PYTHONPROFILEIMPORTTIME": "1"})
        imported = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
        assert "spawnfs.cli.running" in imported
        assert not imported & {"click", "logging", "shutil", "tempfile", "ctypes", "hashlib"}
