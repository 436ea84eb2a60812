"""Real Bazel 9 builds and tests through `spawnfs serve`."""

import re

import pytest

from spawnfs.bench.bazel.remote import served
from tests.bazel import example_workspace, outputs

ESCAPE = """
genrule(
    name = "escape",
    srcs = ["data/a.txt"],
    outs = ["escape.txt"],
    cmd = "cat $$(dirname $$(realpath $<))/undeclared > $@",
    tags = ["manual"],
)
"""


@pytest.fixture(scope="module")
def bazel():
    """`--config=ours` has the lines that `serve` prints."""
    with example_workspace(9) as bazel, served(bazel.scratch) as lines:
        with open(bazel.workspace / ".bazelrc", "a") as rc:
            rc.writelines(f"{line.replace('build', 'build:ours', 1)}\n" for line in lines)
        with open(bazel.workspace / "BUILD", "a") as build:
            build.write(ESCAPE)
        (bazel.workspace / "data/undeclared").write_text("secret")
        yield bazel


def runners(done):
    summary = re.search(r"INFO: \d+ process(?:es)?: (.*)\.", done.stderr)[1]
    return {re.sub(r"^\d+ ", "", part) for part in summary.split(", ")} - {"internal"}


def test_passes_with_the_outputs_of_a_local_build(bazel):
    made = []
    for flags, runner in [
        (["--spawn_strategy=linux-sandbox"], "linux-sandbox"),
        (["--config=ours", "--remote_download_all"], "remote"),
        (["--config=ours", "--remote_download_all"], "remote cache hit"),
    ]:
        bazel.run("clean")
        done = bazel.run("test", "--materialize_param_files", *flags, "//:all")
        assert "1 test passes" in done.stdout
        # The action that writes test.xml has the test's duration in its arguments.
        assert runner in runners(done) <= {runner, "remote"}
        made.append(outputs(bazel))
    assert made[0]["hello"].startswith(b"\x7fELF")
    # The result has this empty directory, but Bazel downloads only a tree's files.
    assert made[0].pop("tree/void") is None
    assert made[1:] == [made[0]] * 2


def test_an_escape_through_a_link_fails(bazel):
    ours = bazel.run("build", "--config=ours", "//:escape", check=False)
    assert ours.returncode == 1 and "data/undeclared: No such file" in ours.stderr
    bazel.run("build", "--spawn_strategy=linux-sandbox", "//:escape")
    assert outputs(bazel)["escape.txt"] == b"secret"
