"""Which backend and stager to use, found by trying them. A fallback is always reported."""

import sys
import threading
from collections.abc import Callable, Sequence
from typing import TypeVar

from spawnfs.base import stalls
from spawnfs.base.cancel import Cancel
from spawnfs.base.errors import InputError, SpawnfsError, UnavailableError, describe
from spawnfs.base.paths import AnyPath
from spawnfs.base.stalls import StalledError
from spawnfs.daemon.client import ClientPool
from spawnfs.execution.backends.backend import Backend, Invocation
from spawnfs.execution.backends.policy import Policy
from spawnfs.execution.backends.processwrapper import ProcessWrapper
from spawnfs.execution.backends.registry import BACKENDS, SANDBOXED
from spawnfs.execution.launcher.connection import LauncherError
from spawnfs.execution.launcher.pool import LauncherPool
from spawnfs.execution.launcher.start_errors import in_brief
from spawnfs.staging.area import Area
from spawnfs.staging.layout import Layout
from spawnfs.staging.removal import remove
from spawnfs.staging.stager import Stager
from spawnfs.staging.stagers.registry import AUTO, STAGERS

_T = TypeVar("_T", Backend, Stager)
_PROBE_SECONDS = 60


class Prober:
    """Makes each stager and backend once, and tries each once."""

    def __init__(
        self, area: Area, daemon: ClientPool, launchers: LauncherPool, policy: Policy,
        execroot: AnyPath, warn: Callable[[str], None],
    ) -> None:  # fmt: skip
        self._area = area
        self._daemon = daemon
        self._launchers = launchers
        self._policy = policy
        self._execroot = execroot
        self._warn = warn
        self._stagers: dict[str, Stager] = {}
        self._verdicts: dict[str, UnavailableError | None] = {}
        self._lock = threading.RLock()
        self.skips_trials = False
        """Whether to spare the first choices their trial, as a lone spawn can be its own."""
        self.only_replays = False

    def pair(self, backend: str, stager: str, *, audit: bool = False) -> tuple[Backend, Stager]:
        """Both choices. Where the first of each works, as is usual, one trial shows it."""
        if backend in BACKENDS and stager != "auto":
            self._check_pair(stager, BACKENDS[backend]())
        elif backend in BACKENDS and (
            reason := BACKENDS[backend]().rejects(STAGERS[AUTO[-1]], self._policy)
        ):
            raise InputError(reason)
        likely = BACKENDS[SANDBOXED[0] if backend == "sandboxed" else backend]()
        name = AUTO[0] if stager == "auto" else stager
        with self._lock:
            try:
                if STAGERS[name].needs_overlay and not self._verdicts.keys() & {likely.name, name}:
                    likely.check_installed()
                    self.made(name).probe()
                    if self.skips_trials:
                        return likely, self.made(name)
                    self._run_nothing(likely, self.made(name), expected=True)
                    self._verdicts.update({likely.name: None, name: None})
                    if not self._why_unfit(STAGERS[name], likely):
                        return likely, self.made(name)  # Choosing would import all the others.
            except StalledError:
                raise
            except (SpawnfsError, OSError):
                pass  # Trying each alone shows which is at fault.
        chosen = self.backend(backend)
        return chosen, self.stager(stager, chosen, audit=audit)

    def backend(self, name: str) -> Backend:
        """`name` is a backend's, or `sandboxed`."""
        if name == "sandboxed" and (self._policy.hermetic or self._policy.at_execroot):
            name = "linux-sandbox"
        if name == "sandboxed":
            chosen = self._first(SANDBOXED, self.backend)
            chosen.is_a_fallback = chosen.name != SANDBOXED[0]
            return chosen
        backend = BACKENDS[name]()
        self._require(name, lambda: self._try_backend(backend))
        return backend

    def stager(
        self,
        name: str,
        backend: Backend,
        *,
        audit: bool = False,
        fits: Callable[[type[Stager]], bool] = lambda _: True,
    ) -> Stager:
        """`name` is a stager's, or `auto` for the first that `fits`, and works."""
        if name == "auto":
            usable = [n for n in AUTO if fits(STAGERS[n]) and (STAGERS[n].audits or not audit)]
            usable = [n for n in usable if sys.platform == "linux" or not STAGERS[n].needs_linux]
            # A stager that this backend or platform rules out is not worth a warning.
            usable = [n for n in usable if not self._why_unfit(STAGERS[n], backend)] or usable
            return self._first(usable, lambda each: self.stager(each, backend, audit=audit))
        self._check_pair(name, backend)
        if audit and not STAGERS[name].audits:
            raise InputError(
                f"--audit needs a FUSE stager, and so does --discover: {name} cannot see what a "
                "command reads"
            )
        stager = self.made(name)
        self._require(name, lambda: self._try_stager(stager))
        return stager

    def _check_pair(self, stager: str, backend: Backend) -> None:
        if reason := self._why_unfit(STAGERS[stager], backend):
            raise InputError(f"{stager} cannot be used with {backend.name}: {reason}")

    def _why_unfit(self, stager: type[Stager], backend: Backend) -> str | None:
        if reason := backend.rejects(stager, self._policy):
            return reason
        # Under --sandbox_at_execroot, links reach their sources by a second path.
        if stager.real_files or self._policy.at_execroot:
            return None
        if "--sandbox_block_path" in backend.enforces and self._policy.blocks(self._execroot):
            return (
                "--sandbox_block_path covers the execroot, where its links lead; "
                "use --stager auto, or copy-reuse"
            )
        return None

    def made(self, name: str) -> Stager:
        """A stager, untried."""
        with self._lock:
            if name not in self._stagers:
                self._stagers[name] = STAGERS[name](self._area, self._daemon)
            return self._stagers[name]

    def substitute(self, stager: Stager) -> None:
        """Uses `stager` in place of ours of that name. The lab measures other programs so."""
        self._stagers[stager.name] = stager

    def _first(self, names: Sequence[str], get: Callable[[str], _T]) -> _T:
        passed: list[UnavailableError] = []
        for name in names:
            try:
                chosen = get(name)
            except UnavailableError as error:
                if name == names[-1]:
                    raise
                passed.append(error)
                continue
            if passed:
                cause = in_brief(passed[0])
                self._warn(
                    f"using {name}, since {names[0]} is unavailable ({cause}): {chosen.weakness}. "
                    "See `spawnfs doctor`"
                )
            return chosen
        raise InputError("there is nothing to choose from")

    def _require(self, name: str, probe: Callable[[], None]) -> None:
        with self._lock:
            if name not in self._verdicts:
                try:
                    probe()
                    self._verdicts[name] = None
                except UnavailableError as error:
                    self._verdicts[name] = error
            if verdict := self._verdicts[name]:
                raise UnavailableError(verdict.reason, verdict.remedy, name)

    def _try_backend(self, backend: Backend) -> None:
        backend.check_installed()
        if not isinstance(backend, ProcessWrapper):
            try:
                self._run_nothing(backend, self.made("copy"))
            except LauncherError:
                raise
            except SpawnfsError as error:
                cause = error.reason if isinstance(error, UnavailableError) else str(error)
                raise UnavailableError(cause, backend.remedy) from None

    def _try_stager(self, stager: Stager) -> None:
        try:
            stager.probe()
            if stager.needs_overlay:
                self._run_nothing(ProcessWrapper(), stager)
        except (UnavailableError, StalledError, LauncherError):
            raise
        except (SpawnfsError, OSError) as error:
            raise UnavailableError(describe(error), "see `spawnfs doctor`") from None

    def _run_nothing(self, backend: Backend, stager: Stager, *, expected: bool = False) -> None:
        """If it is `expected` to work, other launchers build their sandboxes meanwhile."""
        # Audited views have slots of their own, so the others keep their names.
        layout = Layout(tracing="lookups" if stager.audits else None)
        if self.only_replays and stager.needs_overlay:
            layout.tracing = "reads"
        with stager.view(layout) as view, stalls.awaiting("a trial command"):
            try:
                trial = Invocation(["/bin/sh", "-c", ":"], {}, view, Policy(), "/")
                command = backend.command(trial)
                if expected:
                    trial.policy = self._policy
                    self._launchers.stand_ready(command.standing, backend.command(trial).standing)
                ended = self._launchers.run(command, Cancel(), _PROBE_SECONDS)
            finally:
                if self._area.keep:
                    remove(view.sandbox)
        if ended.code:
            said = ended.error or ended.stderr.decode(errors="replace").strip()
            raise SpawnfsError(f"a trial command failed with exit code {ended.code}: {said}")

    def close(self) -> None:
        for stager in list(self._stagers.values()):
            stager.close()
