"""Putting our sandbox where a build's options put Bazel's own."""

import os
from typing import Any

from spawnfs.frontends.bazel.options import BazelOptions

_SANDBOXES = {"sandboxed", "linux-sandbox", "darwin-sandbox", "processwrapper-sandbox"}
_DEFAULT_STRATEGIES = "worker,sandboxed,local"
_DOWNLOADERS = ("remote_downloader", "experimental_remote_downloader")
_SERVERS = ("remote_executor", "remote_cache", *_DOWNLOADERS)
_PATHS = ("sandbox_writable_path", "sandbox_block_path", "sandbox_tmpfs_path")
_NOT_HONOURED = ("sandbox_fake_hostname", "sandbox_fake_username", "sandbox_debug")


def _with_ours(strategies: str) -> str:
    """Bazel's own sandbox stays in the list, for the actions that may not leave the machine."""
    names = strategies.split(",")
    at = next((at for at, name in enumerate(names) if name in {*_SANDBOXES, "remote"}), None)
    if at is None or names[at] == "remote":
        return strategies
    return ",".join([*names[:at], "remote", *names[at:]])


def our_flags(given: BazelOptions, socket_path: str, instance: str) -> tuple[list[str], list[str]]:
    """The flags to add, and what the user should know of them."""
    general = _with_ours(given.value("spawn_strategy") or _DEFAULT_STRATEGIES)
    flags = [
        f"--remote_executor=unix://{socket_path}",
        f"--remote_instance_name={instance}",
        f"--spawn_strategy={general}",
        "--remote_download_outputs=all",
        "--materialize_param_files",
        "--noremote_accept_cached",
        "--noremote_upload_local_results",
        "--noremote_local_fallback",
        "--remote_max_connections=8",  # Each can have 100 uploads waiting in the host's memory.
        "--remote_cache=",
        "--remote_proxy=",
    ]
    for setting in given.values("strategy"):
        mnemonic, equals, strategies = setting.rpartition("=")
        flags.append(f"--strategy={mnemonic}{equals}{_with_ours(strategies)}")
    for setting in given.values("strategy_regexp"):
        pattern, _, strategies = setting.rpartition("=")
        flags.append(f"--strategy_regexp={pattern}={_with_ours(strategies)}")
    if strategies := given.value("genrule_strategy"):
        flags.append(f"--genrule_strategy={_with_ours(strategies)}")
    servers = [name for name in _SERVERS if given.value(name)]
    flags += [f"--{name}=" for name in servers if name in _DOWNLOADERS]

    notes = [f"--{name} is not used: this build runs here, in our sandbox" for name in servers]
    notes += [f"our sandbox does not do --{name}" for name in _NOT_HONOURED if given.switch(name)]
    if given.value("local_test_jobs"):
        notes.append("--local_test_jobs does not limit the tests in our sandbox; use --jobs")
    if "remote" not in general.split(","):
        notes.append(
            f"--spawn_strategy={general} names no sandbox, so ours is not used either; add "
            f"--spawn_strategy={_DEFAULT_STRATEGIES}"
        )
    return flags, notes


def sandbox_settings(given: BazelOptions, workspace: str) -> tuple[tuple[str, Any], ...]:
    """The fields of Options that Bazel's options set."""
    settings: dict[str, Any] = {
        name: tuple(os.path.join(workspace, path) for path in given.values(name) if path)
        for name in (*_PATHS, "sandbox_add_mount_pair")
    }
    settings["sandbox_hermetic"] = given.switch("experimental_use_hermetic_linux_sandbox")
    if base := given.value("sandbox_base"):
        settings["sandbox_base"] = os.path.join(workspace, base)
    settings = {name: value for name, value in settings.items() if value}
    if not given.switch("sandbox_default_allow_network", True):
        settings["sandbox_default_allow_network"] = False
    return tuple(sorted(settings.items()))
