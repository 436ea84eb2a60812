"""Putting our sandbox where a build's options put Bazel's own."""

from collections.abc import Collection

from spawnfs.frontends.bazel.asking.options import OFF, ON, BazelOptions
from spawnfs.frontends.bazel.asking.survey import Survey

_SANDBOXES = ("sandboxed", "linux-sandbox", "darwin-sandbox", "processwrapper-sandbox")
_OURS = "remote"
DEFAULT_STRATEGIES = "worker,sandboxed,local"
_DOWNLOADERS = ("remote_downloader", "experimental_remote_downloader")
_SERVERS = ("remote_executor", "remote_cache")


def _with_ours(strategies: str) -> str:
    """Bazel's own sandbox stays in the list, for the actions that may not leave the machine."""
    names = strategies.split(",")
    at = next((at for at, name in enumerate(names) if name in (*_SANDBOXES, _OURS)), None)
    if at is None or names[at] == _OURS:
        return strategies
    return ",".join([*names[:at], _OURS, *names[at:]])


def ahead_of_ours(strategies: str) -> list[str] | None:
    """The strategies in a list that Bazel tries first. None if ours never has its turn."""
    names = _with_ours(strategies).split(",")
    ahead = names[: names.index(_OURS)] if _OURS in names else ["local"]
    return None if {"local", "standalone"}.intersection(ahead) else ahead


class Strategies:
    """Bazel's lists, as the user has them."""

    def __init__(self, given: BazelOptions) -> None:
        pairs = (each.rpartition("=")[::2] for each in given.values("strategy"))
        genrule = given.value("genrule_strategy")
        self.by_mnemonic = {**({"Genrule": genrule} if genrule else {}), **dict(pairs)}
        general = self.by_mnemonic.pop("", "") or given.value("spawn_strategy")
        self.general = general or DEFAULT_STRATEGIES
        self.by_pattern = [each.rpartition("=")[::2] for each in given.values("strategy_regexp")]

    def of(self, mnemonic: str) -> str:
        return self.by_mnemonic.get(mnemonic) or self.general

    def flags(self, mnemonics: Collection[str], named: Collection[tuple[str, str]]) -> list[str]:
        """Some actions stay where they would be without us: those with these mnemonics, and those
        with a mnemonic in `named` whose description has its label."""
        general = _with_ours(self.general)
        return [
            f"--spawn_strategy={general}",
            f"--strategy={general}",
            *(f"--strategy={m}={_with_ours(self.of(m))}" for m in self.by_mnemonic),
            *(f"--strategy={m}={self.of(m)}" for m in sorted(mnemonics)),
            *(rf"--strategy_regexp= \Q{label}\E( |$)={self.of(m)}" for m, label in sorted(named)),
            *(f"--strategy_regexp={p}={_with_ours(each)}" for p, each in self.by_pattern),
        ]

    def fallback_flags(self, *, is_needed: bool) -> list[str]:
        """For an action that we decline. Bazel calls the second deprecated, yet needs it."""
        sandbox = next(
            (each for each in self.general.split(",") if each in _SANDBOXES), "sandboxed"
        )
        flags = ["--remote_local_fallback", f"--remote_local_fallback_strategy={sandbox}"]
        return flags if is_needed else ["--noremote_local_fallback"]


def endpoint_flags(given: BazelOptions, socket_path: str, instance: str) -> list[str]:
    return [
        f"--remote_executor=unix://{socket_path}",
        f"--remote_instance_name={instance}",
        "--remote_download_outputs=all",
        "--materialize_param_files",
        "--noremote_accept_cached",
        "--noremote_upload_local_results",
        "--remote_max_connections=8",  # Each can have 100 uploads waiting in the host's memory.
        "--noremote_verify_downloads",  # The endpoint checks each blob as it sends it.
        "--experimental_build_event_upload_strategy=local",  # Or events would name our blobs.
        "--remote_cache=",
        "--remote_proxy=",
        *(f"--{name}=" for name in _DOWNLOADERS if given.value(name)),
    ]


def disk_cache_flags(survey: Survey, *, wants_a_verdict: bool) -> list[str]:
    """Our results have a directory to themselves, so none of plain Bazel's answers for us."""
    if not (cache := survey.options.value("disk_cache")):
        return []
    if "disk_cache" in survey.after_ours.names:
        # This changes each action's key, unless its platform has properties of its own.
        return ["--remote_default_exec_properties=spawnfs=1"]
    return ["--disk_cache=" + f"{cache}/spawnfs" * (not wants_a_verdict and cache not in (ON, OFF))]


def notes_on(given: BazelOptions) -> list[str]:
    servers = filter(given.value, _SERVERS)
    return [f"--{name} is not used: this build runs here, in our sandbox" for name in servers]
