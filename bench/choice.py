"""What an experiment's words stand for: its workloads, their designs, and the time for each."""

import os

from spawnfs import Batch
from spawnfs.base.errors import InputError, quote, suggestion
from spawnfs.bench.lab import designs, sandboxfs
from spawnfs.bench.lab.case import Case
from spawnfs.bench.lab.designs import Design
from spawnfs.bench.lab.experiment import Experiment
from spawnfs.bench.lab.peers import PEERS
from spawnfs.bench.registry import (
    DEFAULT,
    DELAYED_DESIGNS,
    HISTORY,
    SMALL,
    SUITES,
    WORKLOADS,
    Suite,
    history_of,
    suite_named,
)
from spawnfs.bench.results import targets
from spawnfs.bench.workloads import spawn_file
from spawnfs.bench.workloads.ninja_commands import NinjaCommands

_BUILT_IN_BUDGET, _HISTORY_BUDGET, _FILE_BUDGET = 30, 90, 300


def workloads(experiment: Experiment) -> list[str]:
    if experiment.workloads:
        return list(dict.fromkeys(experiment.workloads))
    if experiment.targets_only:
        return targets.workloads(whole=experiment.whole_commands)
    return [SMALL] if experiment.is_delayed else list(DEFAULT)


def designs_for(workload: str, case: Case, experiment: Experiment) -> list[Design]:
    names = (
        (history_of(workload) is not None and [*designs.HISTORY, *experiment.designs])
        or experiment.designs
        or (experiment.targets_only and targets.designs_for(workload, whole=case.whole_command))
        or (workload in WORKLOADS and WORKLOADS[workload].designs)
        or (experiment.is_delayed and DELAYED_DESIGNS)
        or [*designs.every_design(), *case.peers]
    )
    return [designs.parse(n) for n in dict.fromkeys(names) if n not in PEERS or n in case.peers]


def budget(workload: str, experiment: Experiment) -> float:
    """In seconds, for all of its cases and delays."""
    if workload in WORKLOADS:
        return experiment.budget or _BUILT_IN_BUDGET * len(experiment.delays)
    is_built_in = history_of(workload) in WORKLOADS
    return experiment.budget or (_HISTORY_BUDGET if is_built_in else _FILE_BUDGET)


def check(design: Design, experiment: Experiment) -> None:
    """Finds the faults in a design that can be found before anything is measured."""
    if design.program:
        sandboxfs.find(design.program)
        if experiment.whole_commands:
            raise InputError(f"`spawnfs run` cannot use {design.name}; drop --whole_commands")
    if why := design.why_not_under(max(experiment.delays)):
        raise InputError(f"{design.name}: {why}")


def look_up(name: str, experiment: Experiment) -> Suite | Batch | NinjaCommands | None:
    """Finds the faults in a name or a user's file likewise. None stands for one of WORKLOADS."""
    if (workload := history_of(name)) is not None:
        if suite_named(workload) or history_of(workload) is not None:
            raise InputError(f"{quote(workload)} has designs of its own, so it has no history")
        name = workload
    if name in WORKLOADS:
        return None
    if suite := suite_named(name):
        if experiment.is_delayed:
            raise InputError(f"{quote(name)} times whole tools, so it takes no delay")
        if experiment.whole_commands or (experiment.designs and not suite.takes_designs):
            option = "--whole_commands" if experiment.whole_commands else "-d"
            raise InputError(f"{quote(name)} has designs of its own, so it takes no {option}")
        if ":" in name and not os.path.isdir(os.path.expanduser(name.partition(":")[2])):
            raise InputError(f"{quote(name)} names no directory")
        return suite
    if name != "-" and not os.path.exists(name):
        hint = suggestion(name, [*WORKLOADS, *SUITES, HISTORY])
        raise InputError(f"{quote(name)} is neither a workload nor a file ({hint})")
    if not name.endswith(".ninja"):
        return spawn_file.read(name, os.fspath(experiment.options.execroot))
    if experiment.whole_commands:
        raise InputError("--whole_commands takes no Ninja build; use `spawnfs bench ninja:DIR`")
    return NinjaCommands(name)
