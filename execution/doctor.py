"""Trying each stager and backend for real."""

import contextlib
import os
from dataclasses import dataclass

from spawnfs.base.cancel import Cancel
from spawnfs.base.errors import SpawnfsError, UnavailableError, describe
from spawnfs.base.home import Home
from spawnfs.execution.backends.policy import Policy
from spawnfs.execution.backends.registry import BACKENDS
from spawnfs.execution.executor import Executor
from spawnfs.execution.launcher import seccomp_check
from spawnfs.execution.launcher.command import Command
from spawnfs.execution.launcher.pool import LauncherPool
from spawnfs.execution.planning.plan import plan
from spawnfs.execution.probing.remedies import Advice, advise
from spawnfs.execution.spawns.options import Options
from spawnfs.execution.spawns.spawn import Batch, Spawn
from spawnfs.staging.stagers.registry import STAGERS

_WORDS = b"spawnfs\n"


@dataclass
class Trial:
    ok: bool
    reason: str | None = None
    remedy: str | None = None


@dataclass
class Diagnosis:
    stagers: dict[str, Trial]
    backends: dict[str, Trial]
    default: dict[str, str | None]
    """The stager and strategy that `spawnfs run` would choose."""
    limits: list[str]
    """What that choice lacks."""
    advice: list[Advice]


def diagnose(sandbox_base: str | None = None) -> Diagnosis:
    import tempfile

    # If no launcher starts, that is the whole diagnosis.
    with contextlib.closing(LauncherPool()) as launchers:
        launchers.run(Command(["/bin/sh", "-c", ":"], {}, "/"), Cancel())
    with tempfile.TemporaryDirectory(prefix="spawnfs-doctor-") as execroot:
        with open(f"{execroot}/in", "wb") as file:
            file.write(_WORDS)

        def attempt(stager: str, strategy: str) -> tuple[Trial, dict[str, str | None]]:
            options = Options(stager=stager, spawn_strategy=[strategy], sandbox_base=sandbox_base)
            return _try(options, execroot)

        stagers = {name: attempt(name, "processwrapper-sandbox")[0] for name in STAGERS}
        backends = {name: attempt("copy", name)[0] for name in (*BACKENDS, "local")}
        default = attempt("auto", "sandboxed")[1]
    # No flag of a container's gives the overlay the seccomp listener that it may lack.
    overlay = stagers["fuse-cached"].ok or seccomp_check.obstacle() is not None
    advice = advise(
        os.path.abspath(sandbox_base or Home(None).root), fuse=stagers["fuse"].ok,
        namespaces=backends["linux-sandbox"].ok, overlay=overlay,
    )  # fmt: skip
    return Diagnosis(stagers, backends, default, _limits(**default), list(advice))


def _limits(stager: str | None, strategy: str | None) -> list[str]:
    if stager is None or strategy is None:
        return []
    backend = BACKENDS[strategy]()
    losses = [f"under {e.name}, {e.weakness}" for e in (backend, STAGERS[stager]) if e.weakness]
    return [*losses, *backend.shortfalls(Policy(network=False))]


def _try(options: Options, execroot: str) -> tuple[Trial, dict[str, str | None]]:
    spawn = Spawn(["/bin/sh", "-c", "cat in > out"], inputs=["in"], outputs=["out"], timeout=60)
    used: dict[str, str | None] = {"stager": None, "strategy": None}
    try:
        with Executor(options, lambda _: None) as executor:
            result = executor.run(plan(Batch([spawn]), execroot))[0].result
        if result.status != "ok":
            raise SpawnfsError(result.error or result.stderr.decode(errors="replace").strip())
        with open(f"{execroot}/out", "rb") as file:
            if file.read() != _WORDS:
                raise SpawnfsError("a trial spawn gave the wrong output")
        os.unlink(f"{execroot}/out")
    except UnavailableError as error:
        return Trial(False, error.reason, error.remedy), used
    except (SpawnfsError, OSError) as error:
        return Trial(False, describe(error), "check that SPAWNFS_HOME is writable, with room"), used
    return Trial(True), {"stager": result.stager, "strategy": result.strategy}
