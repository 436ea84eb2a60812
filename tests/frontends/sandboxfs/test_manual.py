"""The examples of docs/sandboxfs.md, as they are written there."""

from spawnfs.vfs.mounting import unmount
from tests.support.host import mounts_under
from tests.support.manual import blocks, commands
from tests.support.project import eventually

PAGE = "docs/sandboxfs.md"
MOUNT, WITH_BAZEL = commands(PAGE)
"""`test_bazel6` runs the second, as it has that Bazel running."""
(REQUESTS,) = blocks(PAGE, "json")


def test_a_mount(typed, project):
    try:
        assert typed([*MOUNT, "wait $!"]).stdout.split() == ["include", "out"]
    finally:
        for left in mounts_under(project.root):
            unmount(left)


def test_the_requests(start, tmp_path):
    (tmp_path / "requests").write_text(REQUESTS)
    replies = tmp_path / "replies"
    start(f"--input={tmp_path}/requests", f"--output={replies}")
    eventually(lambda: replies.read_text().count("\n") == 2)
    assert replies.read_text() == '{"id":"one","error":null}\n' * 2
