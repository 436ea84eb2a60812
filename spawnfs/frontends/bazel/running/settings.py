"""Our sandbox as Bazel's options would have Bazel's, or why it cannot be."""

import functools
import os
import re
import subprocess
from dataclasses import replace
from typing import Any

from spawnfs.base.errors import InputError, SpawnfsError
from spawnfs.base.paths import is_within
from spawnfs.execution.backends.linux import LinuxSandbox
from spawnfs.execution.backends.policy import Policy, holding_none_of
from spawnfs.frontends.bazel.asking.options import OFF, ON, BazelOptions
from spawnfs.frontends.bazel.asking.survey import Survey
from spawnfs.frontends.reapi.sandboxes import ActionSandbox, ActionSandboxes

_PATHS = ("sandbox_writable_path", "sandbox_block_path", "sandbox_tmpfs_path")
_HERMETIC, _PRIVATE_TMP = (
    "experimental_use_hermetic_linux_sandbox",
    "incompatible_sandbox_hermetic_tmp",
)
_NETWORK, _GRACE = "sandbox_default_allow_network", "local_termination_grace_seconds"
_BAZELS_GRACE = "15"
_HONOURED = (*_PATHS, _HERMETIC, _PRIVATE_TMP, _NETWORK, "sandbox_add_mount_pair", "sandbox_base")
_ABOUT_SANDBOXES = re.compile("sandbox|cgroup")
_NO_MATTER = re.compile(
    "worker|docker|windows|sandboxfs|reuse_sandbox|stashes|async_tree_delete|action_metrics"
    "|ignore_unsupported|exclusive_test|explicit_pseudoterminal|new_cgroup_implementation|[/@]"
)
"""Options that change nothing for a command in linux-sandbox, or ask for what ours always does."""
_ON_BY_DEFAULT = ("sandbox_enable_loopback_device",)


def sandbox_for(survey: Survey, sandboxes: ActionSandboxes) -> ActionSandbox:
    """Raises SpawnfsError, with a reason for the user, if it would be weaker than Bazel's own."""
    digests = survey.startup.value("digest_function", "sha256")
    if digests.lower().replace("-", "") != "sha256":
        raise InputError(f"our sandbox does not do --digest_function={digests}")
    if unknown := _unhonoured(survey.options):
        raise InputError(f"our sandbox does not do --{unknown[0]}")
    sandbox = sandboxes.get(_settings(survey))
    program = os.path.realpath(f"{survey.output_base}/install/linux-sandbox")
    if sandbox.backend.name != LinuxSandbox.name and _works(program):
        raise SpawnfsError(
            "Bazel's linux-sandbox works here and ours does not; see `spawnfs doctor`"
        )
    return sandbox


def _unhonoured(given: BazelOptions) -> list[str]:
    """An option that a later Bazel adds counts too, unless it is turned off."""
    return [
        "no" * (name in _ON_BY_DEFAULT) + name
        for name in given.names
        if _ABOUT_SANDBOXES.search(name) and name not in _HONOURED and not _NO_MATTER.search(name)
        if (given.value(name) in (OFF, "0", "")) == (name in _ON_BY_DEFAULT)
    ]


def _settings(survey: Survey) -> tuple[tuple[str, Any], ...]:
    """The fields of Options that Bazel's options set."""
    given, workspace = survey.options, survey.workspace
    settings: dict[str, Any] = {
        name: tuple(os.path.join(workspace, path) for path in given.values(name) if path)
        for name in (*_PATHS, "sandbox_add_mount_pair")
    }
    settings["sandbox_hermetic"] = given.value(_HERMETIC) == ON
    if base := given.value("sandbox_base"):
        settings["sandbox_base"] = os.path.join(workspace, base)
    settings = {name: value for name, value in settings.items() if value}
    settings[_GRACE] = float(given.value(_GRACE, _BAZELS_GRACE))
    settings[_NETWORK] = given.value(_NETWORK) != OFF
    return tuple(sorted(settings.items()))


def policy_for(survey: Survey, sandbox: ActionSandbox) -> Policy:
    """Bazel's private /tmp still has each directory that leads to the workspace or the outputs."""
    policy, tops = sandbox.runtime.policy, (survey.workspace, survey.output_base)
    if sandbox.backend.name != LinuxSandbox.name:  # As in Bazel's own fallback, /tmp is the host's.
        return replace(policy, writable=[*policy.writable, *holding_none_of(tops[:1], "/tmp")])
    if policy.hermetic or "/tmp" in (*policy.tmpfs, *(target for _, target in policy.mounts)):
        return policy
    shown = {"/".join(each.split("/")[:3]) for each in tops if is_within(each, "/tmp")}
    if survey.options.value(_PRIVATE_TMP) == OFF:
        shown = {"/tmp"}
    return replace(policy, mounts=[*((each, each) for each in sorted(shown)), *policy.mounts])


@functools.cache
def _works(linux_sandbox: str) -> bool:
    if not os.access(linux_sandbox, os.X_OK):
        return False
    trial = [linux_sandbox, "--", "/bin/true"]
    return not subprocess.run(trial, cwd="/usr", capture_output=True).returncode
