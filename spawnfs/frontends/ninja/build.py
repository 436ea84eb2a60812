"""A whole build: Ninja, the commands that it starts, and what they showed."""

import contextlib
import functools
import os
import signal
import subprocess
import threading
from collections.abc import Callable, Iterator, Sequence

from msgspec import Struct, field

from spawnfs.base.cancel import Cancel, CancelledError
from spawnfs.base.errors import SpawnfsError, UnavailableError, describe
from spawnfs.execution.backends.linux import LinuxSandbox
from spawnfs.execution.runtime import Runtime
from spawnfs.frontends.ninja import reach
from spawnfs.frontends.ninja.edges import Edges, Outcome
from spawnfs.frontends.ninja.enter import original_environment
from spawnfs.frontends.ninja.findings import Finding, Findings
from spawnfs.frontends.ninja.graph import Graph
from spawnfs.frontends.ninja.manifest import Edge
from spawnfs.frontends.ninja.project import Project
from spawnfs.frontends.ninja.report import shown
from spawnfs.frontends.ninja.sandbox import Sandboxes, tree_of
from spawnfs.frontends.ninja.shell import Call, Shell
from spawnfs.staging.fuse_traced import FuseTracedStager
from spawnfs.staging.layout import InputSet
from spawnfs.vfs.tree import ABSENT

_REFUSED = 125
_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)
_MOMENT_SECONDS = 0.1


class Request(Struct, kw_only=True):
    ninja: str
    directory: str
    """Free of links."""
    manifest: str
    flags: Sequence[str]
    """All of Ninja's, as the user gave them."""
    targets: Sequence[str]
    failures_allowed: int
    """0 for any number."""
    source_dirs: Sequence[str] = ()
    ignored: Sequence[str] = ()


class Summary(Struct):
    code: int = 0
    findings: set[Finding] = field(default_factory=set)
    generator: str = "ninja"
    checked: set[str] = field(default_factory=set)
    """The first output of each edge that ran in a sandbox."""
    outside: set[str] = field(default_factory=set)
    """And of each that ran outside one, by design."""
    unchecked: int = 0
    """How many commands should have been checked, and could not be."""
    interrupted: bool = False


class _Loaded(Struct):
    """All that follows from one version of the manifest."""

    graph: Graph
    project: Project
    findings: Findings
    edges: Edges


class Build:
    def __init__(self, request: Request, runtime: Runtime, say: Callable[[str], None]) -> None:
        self._say = say
        self._request = request
        self._runtime = runtime
        self._env = original_environment()
        self._umask = os.umask(0o022)
        os.umask(self._umask)
        self._stager = FuseTracedStager(runtime.area, runtime.daemon)
        self._backend = LinuxSandbox()
        self._cancel = Cancel()
        self._summary = Summary()
        self._loaded: list[_Loaded] = []
        self._may_be_outdated = True
        self._loading = threading.Lock()
        self._awaited: set[str] = set()
        self._failures = 0
        self._refusal: UnavailableError | None = None
        self._wanted: Callable[[], set[str]] = set

    def run(self) -> Summary:
        summary = self._summary
        self._backend.check_installed()
        self._runtime.launchers.warm_up(2)
        with contextlib.closing(Shell(self._runtime.area, self._serve)) as shell:
            try:
                summary.code = self._build(shell, self._request.targets)
                if self._loaded and not self._cancel.is_set():
                    self._loaded[-1].edges.clear_doubts()
            finally:
                self._cancel.set()
        if self._refusal:
            raise self._refusal
        for each in self._loaded:
            summary.findings |= each.findings.all()
            summary.generator = each.project.generator
        return summary

    def _build(self, shell: Shell, targets: Sequence[str]) -> int:
        """Runs Ninja until it has ended for another reason than an input that came too late."""
        request = self._request
        while True:
            self._awaited, self._failures = set(), 0
            self._wanted = functools.cache(
                lambda: set(self._tool("commands", *targets).split("\n"))
            )
            ninja = shell.start([request.ninja, *request.flags, *_after_flags(targets)], self._env)
            with self._passing_signals(ninja):
                code = ninja.wait()
            code, awaited = code if code >= 0 else 128 - code, sorted(self._awaited)
            has_work = any([each.edges.withdraw_stale() for each in self._loaded])  # noqa: C419
            given_up = 0 < request.failures_allowed <= self._failures
            if self._cancel.is_set() or given_up or not (awaited or has_work):
                return code
            if awaited:
                self._say(f"building {', '.join(map(shown, awaited))} first, and then going on")
                self._loaded[-1].edges.settle(awaited)
                if (code := self._build(shell, awaited)) and (
                    request.failures_allowed or self._cancel.is_set()
                ):
                    return code
            else:
                self._say("an unordered input has been rebuilt since it was read; going on")

    @contextlib.contextmanager
    def _passing_signals(self, ninja: subprocess.Popen[bytes]) -> Iterator[None]:
        def interrupt(number: int, _: object) -> None:
            self._summary.interrupted = True
            self._cancel.set()
            # Ctrl-C has reached Ninja too, and a second signal would cut its clean-up short.
            later = threading.Timer(_MOMENT_SECONDS, ninja.send_signal, [number])
            later.daemon = True
            later.start()

        heeded = [each for each in _SIGNALS if signal.getsignal(each) != signal.SIG_IGN]
        handlers = {number: signal.signal(number, interrupt) for number in heeded}
        try:
            yield
        finally:
            for number, handler in handlers.items():
                signal.signal(number, handler)

    def _tool(self, name: str, *targets: str) -> str:
        request = self._request
        argv = [
            request.ninja,
            "-f",
            request.manifest,
            "-t",
            name,
            *(f"./{t}" if t[:1] == "-" else t for t in targets),
        ]
        done = subprocess.run(
            argv, cwd=request.directory, env=self._env, capture_output=True, check=False
        )
        return os.fsdecode(done.stdout)

    def _load(self) -> _Loaded:
        """Only once Ninja has something to do, so that a build with nothing to do costs little."""
        with self._loading:
            if self._may_be_outdated:
                if not (self._loaded and self._loaded[-1].graph.manifest.is_current()):
                    self._loaded.append(self._read_manifest())
                self._may_be_outdated = False
            return self._loaded[-1]

    def _read_manifest(self) -> _Loaded:
        request, runtime = self._request, self._runtime
        self._stager.probe()
        graph = Graph(request.directory, request.manifest)
        project = Project(graph, request.source_dirs, request.ignored)
        policy = reach.widened(runtime.policy, graph, project, self._env)
        hidden = InputSet(tree_of(project, ((path, ABSENT) for path in graph.generated)))
        boxes = Sandboxes(
            runtime, self._stager, policy, graph, project, self._env, self._umask, self._cancel,
            hidden, self._backend,
        )  # fmt: skip
        findings = Findings(graph, project, self._tool)
        edges = Edges(boxes, findings, lambda edge: edge.get("command") in self._wanted())
        return _Loaded(graph, project, findings, edges)

    def _serve(self, call: Call) -> int | None:
        console = False
        try:
            self._cancel.check()
            loaded = self._load()
            edges = loaded.graph.edges_of(call.command)
            console = any(edge.get("pool") == "console" for edge in edges)
            if not edges or _runs_outside(edges[0], loaded, console):
                outcome = self._run_outside(call, edges, loaded.graph, console)
            else:
                outcome = loaded.edges.run(edges, console=console)
                self._summary.checked.add(loaded.graph.path(edges[0].outputs[0]))
        except CancelledError:
            return None
        except UnavailableError as error:  # No other command would fare better.
            self._refusal = error
            self._cancel.set()
            return None
        except (SpawnfsError, OSError) as error:
            self._summary.unchecked += 1
            outcome = Outcome(_REFUSED, os.fsencode(f"spawnfs: {describe(error)}\n"))
        self._awaited.update(outcome.awaited)
        self._failures += bool(outcome.code and not outcome.awaited)
        if said := outcome.output + os.fsencode("".join(_remarks(outcome))):
            pipe = contextlib.nullcontext(2) if console else call.output()
            with pipe as descriptor, open(descriptor, "wb", closefd=False) as stream:
                stream.write(said)
        return outcome.code

    def _run_outside(self, call: Call, edges: list[Edge], graph: Graph, console: bool) -> Outcome:
        """Just as Ninja would run it."""
        if not edges:
            self._summary.unchecked += 1
            self._runtime.warn(
                f"no edge has this command, so it is not sandboxed: {call.command!r}"
            )
        elif not _regenerates(edges[0], graph):
            self._summary.outside.add(edges[0].outputs[0])
        with contextlib.nullcontext(None) if console else call.output() as output:
            process = subprocess.Popen(
                ["/bin/sh", "-c", call.command], cwd=self._request.directory, env=self._env,
                stdin=None if console else subprocess.DEVNULL, stdout=output, stderr=output,
                process_group=None if console else 0,
            )  # fmt: skip

        def stop() -> None:
            with contextlib.suppress(OSError):
                os.kill(process.pid if console else -process.pid, signal.SIGTERM)

        with self._cancel.calling(stop):
            code = process.wait()
        self._may_be_outdated = True
        self._cancel.check()
        graph.take_in(path for edge in edges for path in graph.outputs(edge))
        return Outcome(code if code >= 0 else 128 - code, b"")


def _after_flags(targets: Sequence[str]) -> list[str]:
    return ["--", *targets] if targets else []


def _regenerates(edge: Edge, graph: Graph) -> bool:
    return edge is graph.regenerator or bool(edge.get("generator"))


def _runs_outside(edge: Edge, loaded: _Loaded, console: bool) -> bool:
    """Configuring does. So do `install` and `test`, whose outputs are names that no file gets."""
    outputs, command = loaded.graph.outputs(edge), edge.get("command")
    is_chore = console and not any(os.path.basename(path) in command for path in outputs)
    return (
        _regenerates(edge, loaded.graph) or is_chore or not all(map(loaded.project.covers, outputs))
    )


def _remarks(outcome: Outcome) -> Iterator[str]:
    for path in sorted(outcome.kept):
        yield f"spawnfs: {shown(path)} stays as it was, since it is no output of this command\n"
    if outcome.awaited:
        awaited = ", ".join(map(shown, outcome.awaited))
        yield f"spawnfs: this ran before {awaited} was built, and will be tried again\n"
    elif outcome.code and b"Read-only file system" in outcome.output:
        yield "spawnfs: to let commands write outside the project, use --sandbox_writable_path\n"
