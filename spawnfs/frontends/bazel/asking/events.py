"""The build events of one of Bazel's commands: what it was asked, where it works, what it did."""

import contextlib
from collections.abc import Iterator

from spawnfs.base import limits
from spawnfs.base.protobufs import parse
from spawnfs.base.varint import next_message
from spawnfs.frontends.bazel.asking import pb
from spawnfs.frontends.execlog.spelling import mended

FILE_OPTION = "build_event_binary_file"
_FAILED_TO_LOAD_OR_ANALYSE = (5, 6)


def flags_for(path: str) -> list[str]:
    # Without the second, Bazel would upload each file that an event names.
    return [f"--{FILE_OPTION}={path}", f"--no{FILE_OPTION}_path_conversion"]


def tidy_label(label: str) -> str:
    """`//a:b` in the workspace, and `@@repository//a:b` elsewhere."""
    bare = mended(label).lstrip("@")
    return bare if bare.startswith("//") or not bare else f"@@{bare}"


class BuildEvents:
    """A command that ended early has told only some of this, or none."""

    def __init__(self, path: str) -> None:
        self.workspace = self.execroot = ""
        self.startup: list[str] = []
        self.options: list[str] = []
        self.sent: list[bytes] = []
        """What Bazel's client sent its server, with each line of each rc file."""
        self.targets: set[str] = set()
        self.tests: set[str] = set()
        self.exclusive: set[str] = set()
        """The targets with that tag. Bazel runs such a test when nothing else runs."""
        self.files: set[str] = set()
        """What the targets stand for, by their paths in the execroot."""
        self.runners: set[str] | None = None
        """Such as `worker` and `disk cache hit`."""
        self.has_analysed = False
        """Whether it loaded any package, or configured any target, that the server did not have."""
        self.server = self.number = 0
        """The server's process, and how many commands that has analysed, with this one."""
        for event in _events(path):
            self._add(event)

    def follows(self, earlier: "BuildEvents") -> bool:
        """Whether it came straight after that command, and found all as that had left it."""
        is_next = (self.server, self.number) == (earlier.server, earlier.number + 1)
        return bool(earlier.number) and is_next and not self.has_analysed

    def _add(self, event: pb.BuildEvent) -> None:
        self.has_analysed |= event.aborted.reason in _FAILED_TO_LOAD_OR_ANALYSE  # It counts none.
        if label := event.id.target_completed.label:
            self.targets.add(tidy_label(label))
        elif label := event.id.test_summary.label:
            self.tests.add(tidy_label(label))
        elif "exclusive" in event.configured.tag:
            self.exclusive.add(tidy_label(event.id.target_configured.label))
        elif files := event.named_set_of_files.files:
            made = (each for each in files if each.path_prefix)
            self.files.update(mended("/".join([*each.path_prefix, each.name])) for each in made)
        elif event.HasField("started"):
            self.workspace = mended(event.started.workspace_directory)
            self.server = event.started.server_pid
        elif event.HasField("workspace_info"):
            self.execroot = mended(event.workspace_info.local_exec_root)
        elif event.HasField("unstructured_command_line"):
            self.sent = event.unstructured_command_line.args
        elif event.HasField("options_parsed"):
            self.startup = list(map(mended, event.options_parsed.startup_options))
            self.options = list(map(mended, event.options_parsed.cmd_line))
        elif event.HasField("build_metrics"):
            metrics = event.build_metrics
            self.runners = {each.name for each in metrics.action_summary.runner_count}
            self.number = metrics.cumulative_metrics.num_analyses
            self.has_analysed |= bool(
                metrics.package_metrics.packages_loaded or metrics.target_metrics.targets_configured
            )


def _events(path: str) -> Iterator[pb.BuildEvent]:
    data, at = b"", 0
    with contextlib.suppress(FileNotFoundError), open(path, "rb") as file:
        data = file.read()
    while (span := next_message(data, at, limits.MESSAGE_BYTES)) and span[1] <= len(data):
        yield parse(pb.BuildEvent, data[span[0] : span[1]])
        at = span[1]
