"""Real Bazel 6 builds and tests through the command."""

import shutil

import pytest

from spawnfs.bench.bazel.offline import sandboxfs_flags
from tests.frontends.bazel import example_workspace, outputs
from tests.frontends.sandboxfs.test_manual import WITH_BAZEL

TARGETS = ["//:all", "//:kind"]
KIND = """
genrule(
    name = "kind",
    srcs = ["data/a.txt"],
    outs = ["kind.txt"],
    cmd = "(stat -c %F $<; stat -f -c %T .; ls data) > $@",
    tags = ["manual"],
)
"""


@pytest.fixture(scope="module")
def bazel():
    with example_workspace(6) as bazel:
        # Bazel 6 itself refuses to send a declared symlink to sandboxfs.
        build, refused = bazel.workspace / "BUILD", 'name = "use_link",'
        build.write_text(build.read_text().replace(refused, f'{refused} tags = ["manual"],') + KIND)
        yield bazel


def build(bazel, word, *flags):
    """Puts `word` in the sources. Gives the outputs, and apart from them what an action saw."""
    (bazel.workspace / "data/a.txt").write_text(f"alpha {word}\n")
    (bazel.workspace / "src/inc/hello.h").write_text(f'#define MSG "{word}"\n')
    done = bazel.run("test", f"--test_tmpdir={bazel.scratch}", *flags, "--", *TARGETS)
    assert "Executed 1 out of 1 test: 1 test passes" in done.stdout
    made = outputs(bazel)
    return made, made.pop("kind.txt").decode().splitlines(), done.stderr


def remove_outputs(bazel):
    if (bazel.workspace / "bazel-bin").exists():
        shutil.rmtree((bazel.workspace / "bazel-bin").resolve())


@pytest.fixture(scope="module")
def plain(bazel):
    return {word: build(bazel, word)[0] for word in ("first", "other")}


@pytest.mark.parametrize("strategy", ["processwrapper-sandbox", "linux-sandbox"])
def test_builds_twice_like_a_plain_build(bazel, plain, strategy):
    assert plain["first"]["hello"] != plain["other"]["hello"]
    remove_outputs(bazel)
    for word, expected in plain.items():
        made, seen, log = build(bazel, word, f"--spawn_strategy={strategy}", *sandboxfs_flags())
        assert made == expected
        assert seen[0] == "regular file" and seen[1].startswith("fuse") and seen[2:] == ["a.txt"]
        assert strategy in log
        assert bazel.mounts() == []


def test_the_manuals_command(bazel, typed):
    (bazel.workspace / "data/a.txt").write_text("alpha manual\n")
    (command,) = WITH_BAZEL
    done = typed([f"{command} //:kind"], enter=bazel.command(), TMPDIR=str(bazel.scratch))
    assert "Executed 1 out of 1 test: 1 test passes" in done.stdout
    assert b"\nfuse" in outputs(bazel)["kind.txt"] and bazel.mounts() == []
