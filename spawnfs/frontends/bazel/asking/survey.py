"""Asking Bazel what a build will do, before it does any of it.

Bazel sends a server neither an action's requirements nor its sandbox's options. So the user's own
command runs first with `--nobuild`, and tells both. The build then finds its analysis done. A
separate `aquery` would need the build's options translated, and any slip would discard that.
"""

import collections
import functools
import itertools
import os
import re
import time
from collections.abc import Callable
from typing import NamedTuple

from spawnfs.base.protobufs import parse, parse_json
from spawnfs.frontends.bazel.asking import events, pb
from spawnfs.frontends.bazel.asking.graph import ActionGraph
from spawnfs.frontends.bazel.asking.options import OFF, ON, BazelOptions
from spawnfs.frontends.bazel.command_line import CommandLine
from spawnfs.frontends.bazel.messages import BuildRequest, Run
from spawnfs.staging.disk import stamp_of
from spawnfs.staging.removal import remove
from spawnfs.vfs.freshness import Stamp

_DUMP = "--experimental_aquery_dump_after_build"
_UNHEARD = ["--bes_backend=", "--build_event_json_file=", "--build_event_text_file="]
_TIME_FOR_AN_EDIT, _MOST_EDITS = 2, 2
_QUIET = ["--ui_event_filters=-info,-error,-stdout", "--nogenerate_json_trace_profile"]
_FOR_EVERY_COMMAND = re.compile(rb"--default_override=\d+:(?:common|always)=(.*)", re.DOTALL)
_NOT_FOR_QUERIES = re.compile(r"--(no)?(config=|build_event_|profile=|invocation_id=|[/@])")


class LastBuild(NamedTuple):
    """Its actions hold for the same command again, if Bazel has analysed nothing since."""

    words: list[str]
    options: list[str]
    graph: ActionGraph
    told: events.BuildEvents
    lock: str
    locked: Stamp | None
    """Each of Bazel's commands writes to that file."""


class Survey:
    """`run` has the client run Bazel. `scratch` is a directory for this build alone."""

    def __init__(
        self, request: BuildRequest, scratch: str, run: Callable[[Run], int], last: LastBuild | None
    ) -> None:
        self._request, self._line = request, CommandLine(request.words)
        self._scratch, self._run = scratch, run
        self.has_news = False
        """Whether Bazel has printed anything that the build will not print again."""
        # To list the actions takes longer than all else, as each input is listed too.
        if last and (last.words, last.locked) == (request.words, stamp_of(last.lock)):
            self._look([])
            is_the_same = (self.options.words, self.told.targets) == (
                last.options,
                last.told.targets,
            )
            if is_the_same and self.told.follows(last.told):
                self.graph = last.graph
                return
        dump, began = f"{scratch}/actions", time.monotonic()
        dumping = [f"{_DUMP}_format=proto", f"{_DUMP}_output_file={dump}"]
        self._look(dumping)
        # The build would heed an edit that was made meanwhile, so we must know of that too.
        for _ in range(_MOST_EDITS):
            if time.monotonic() - began < _TIME_FOR_AN_EDIT or not self._has_kept(dump):
                break
            self._look([])
            if not self.told.has_analysed:
                break
            began = time.monotonic()
            remove(dump)
            self._look(dumping)
        self.graph = ActionGraph(self._actions(dump))

    def _has_kept(self, dump: str) -> bool:
        """Whether the analysis has succeeded, and the server still has it."""
        given = self.options
        forgets = OFF in map(given.value, ("track_incremental_state", "keep_state_after_build"))
        forgets |= ON in (given.value("discard_analysis_cache"), self.startup.value("batch"))
        return os.path.exists(dump) and self.told.has_analysed and not forgets

    def _look(self, flags: list[str]) -> None:
        told, output = f"{self._scratch}/survey", f"{self._scratch}/output"
        remove(told)
        ours = ["--nobuild", *flags, *_UNHEARD, *events.flags_for(told), *_QUIET]
        if columns := self._request.columns:
            ours += ["--isatty", f"--terminal_columns={columns}"]
        self.code = self._run(Run(self._line.with_flags(ours), output, shows_held=self.has_news))
        self.told = events.BuildEvents(told)
        self.has_news = self.told.has_analysed
        theirs = self.told.options[::-1]
        self.after_ours = BazelOptions(itertools.takewhile(lambda each: each not in ours, theirs))
        """What a wrapper script puts at the end, where no flag of ours can override it."""
        for flag in filter(theirs.__contains__, ours):
            theirs.remove(flag)
        self.options = BazelOptions(theirs[::-1])
        self.startup = BazelOptions(self.told.startup)
        self.workspace, self.execroot = self.told.workspace, self.told.execroot
        self.output_base = self.startup.value("output_base")
        self.began_ns = os.stat(output).st_ctime_ns
        """By the clock that stamps files."""

    def to_keep(self, build: events.BuildEvents) -> LastBuild | None:
        """Call after the last of Bazel's commands."""
        if not (self.graph.actions and build.follows(self.told)):
            return None
        words, lock = self._request.words, f"{self.output_base}/lock"
        return LastBuild(words, self.options.words, self.graph, build, lock, stamp_of(lock))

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
        self._run(Run([*self._line.startup, *asked], output, shows_held=self.has_news))
        self.has_news = False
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
