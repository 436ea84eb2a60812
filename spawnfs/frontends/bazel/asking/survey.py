"""Asking Bazel what a build will do, before it does any of it.

Bazel sends a server neither an action's requirements nor its sandbox's options. So the user's own
command runs first with `--nobuild`, and tells both. The build then finds its analysis done.
"""

import collections
import functools
import os
import re
from collections.abc import Callable

from spawnfs.base.protobufs import parse, parse_json
from spawnfs.frontends.bazel.asking import events, pb
from spawnfs.frontends.bazel.asking.graph import ActionGraph
from spawnfs.frontends.bazel.asking.options import ON, BazelOptions
from spawnfs.frontends.bazel.command_line import CommandLine
from spawnfs.frontends.bazel.messages import Run

_DUMP = "--experimental_aquery_dump_after_build"
_UNHEARD = ["--bes_backend=", "--build_event_json_file=", "--build_event_text_file="]
_FOR_EVERY_COMMAND = re.compile(rb"--default_override=\d+:(?:common|always)=(.*)", re.DOTALL)
_NOT_FOR_QUERIES = re.compile(r"--(no)?(config=|build_event_|profile=|invocation_id=|[/@])")


class Survey:
    """`run` has the client run Bazel. `scratch` is a directory for this build alone."""

    def __init__(
        self, line: CommandLine, columns: int, scratch: str, run: Callable[[Run], int]
    ) -> None:
        self._line, self._scratch, self._run = line, scratch, run
        dump, told = f"{scratch}/actions", f"{scratch}/survey"
        ours = [
            "--nobuild", f"{_DUMP}_format=proto", f"{_DUMP}_output_file={dump}", *_UNHEARD,
            *events.flags_for(told), "--ui_event_filters=-info,-error,-stdout",
            "--nogenerate_json_trace_profile",
        ]  # fmt: skip
        terminal = ["--isatty", f"--terminal_columns={columns}"] * bool(columns)
        run(Run(line.with_flags([*terminal, *ours]), f"{scratch}/output"))
        self.told = events.BuildEvents(told)
        theirs = self.told.options[::-1]
        for flag in ours:
            if flag in theirs:
                theirs.remove(flag)
        self.options = BazelOptions(theirs[::-1])
        self.startup = BazelOptions(self.told.startup)
        self.workspace, self.execroot = self.told.workspace, self.told.execroot
        self.output_base = self.startup.value("output_base")
        self.began_ns = os.stat(f"{scratch}/output").st_ctime_ns
        """By the clock that stamps files."""
        self.graph = ActionGraph(self._actions(dump))

    @property
    def is_whole(self) -> bool:
        """If not, Bazel has refused the command, or it is not a Bazel that we know."""
        return bool(self.workspace and self.execroot and self.output_base and self.told.options)

    def on_disk(self, path: str) -> str:
        """Where the file is that has this path in the execroot, which may hold no link to it."""
        tops = {"bazel-out": self.execroot, "external": self.output_base}
        return f"{tops.get(path.partition('/')[0], self.workspace)}/{path}"

    def named(self, path: str) -> str:
        """The same, through the workspace's own link if it has one."""
        is_linked = path.partition("/")[0] == "bazel-out" and self._has_a_link
        return f"{self.workspace}/{path}" if is_linked else self.on_disk(path)

    @functools.cached_property
    def _has_a_link(self) -> bool:
        tops = (self.workspace, self.execroot)
        return len({os.path.realpath(f"{top}/bazel-out") for top in tops}) == 1

    def _actions(self, dump: str) -> pb.ActionGraph:
        """After an error Bazel writes none, though with `--keep_going` it goes on to build."""
        if os.path.exists(dump):
            with open(dump, "rb") as file:
                return parse(pb.ActionGraph, file.read())
        if self.is_whole and self.options.value("keep_going") == ON:
            # Not as a protocol buffer, whose last bytes Bazel 7 does not print.
            text = self._ask("aquery", "--skyframe_state", "--output=jsonproto")
            return parse_json(pb.ActionGraph, text or b"{}")
        return pb.ActionGraph()

    def _ask(self, command: str, *words: str) -> bytes:
        """What a query prints. It gets the build's options, so that it loads nothing anew.

        Bazel passes over an option from a `common` line if the command does not know it.
        """
        matches = filter(None, map(_FOR_EVERY_COMMAND.fullmatch, self.told.sent))
        has_anyway = collections.Counter(os.fsdecode(each[1]) for each in matches)
        options = []
        for word in self.options.words:
            has_anyway[word] -= 1
            if has_anyway[word] < 0 and not _NOT_FOR_QUERIES.match(word):
                options.append(f"--default_override=0:common={word}")
        quiet = [*_UNHEARD, "--noshow_progress", "--ui_event_filters=-info,-warning,-debug"]
        output = f"{self._scratch}/answer"
        asked = [command, *options, *quiet, "--keep_going", *words]
        self._run(Run([*self._line.startup, *asked], output))
        with open(output, "rb") as file:
            return file.read()

    def query(self, expression: str) -> pb.QueryResult:
        path = f"{self._scratch}/query"
        with open(path, "wb") as file:
            file.write(os.fsencode(expression))
        words = [
            f"--query_file={path}",
            "--output=proto",
            "--noimplicit_deps",
            "--consistent_labels",
        ]
        return parse(pb.QueryResult, self._ask("query", *words))
