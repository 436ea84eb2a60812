"""Running one spawn on a server: describe it, look in the cache, upload, execute, download."""

import contextlib
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

from spawnfs.base.errors import InputError, SpawnfsError, describe
from spawnfs.base.reapi import pb
from spawnfs.base.reapi.digests import Digest, digest_field, digest_of
from spawnfs.base.reapi.messages import Code, StatusError, lacks_blobs, seconds_of, time_field, utf8
from spawnfs.base.umask import PLAIN_UMASK
from spawnfs.execution.attempt import Attempt
from spawnfs.execution.backends.backend import environment
from spawnfs.execution.launcher.command import Exit
from spawnfs.execution.pipeline import Pipeline
from spawnfs.execution.remote.blobs import Blobs, Transfer, get_capabilities
from spawnfs.execution.remote.channel import Caller, Channel, Endpoint
from spawnfs.execution.remote.download import download_outputs, download_streams, paths_of
from spawnfs.execution.remote.dropped import dropped_in
from spawnfs.execution.remote.execute import Execution, cached_result
from spawnfs.execution.remote.merkle import InputTrees, Node
from spawnfs.execution.remote.modes import Modes
from spawnfs.execution.remote.uploads import Uploads
from spawnfs.execution.runtime import Runtime
from spawnfs.execution.spawns.spawn import CheckedSpawn
from spawnfs.staging.area import Area
from spawnfs.staging.layout import Layout
from spawnfs.staging.outputs.collect import Collected, Collector
from spawnfs.staging.outputs.dropped import Dropped
from spawnfs.staging.outputs.landing import Landing
from spawnfs.staging.seeds import restore_modes
from spawnfs.staging.view import View

_ENTER = 'cd "./$0" && unset OLDPWD && exec "$@"'


def _pairs(settings: Sequence[str], option: str) -> tuple[tuple[str, str], ...]:
    parts = [setting.partition("=") for setting in settings]
    if not all(name and equals for name, equals, _ in parts):
        raise InputError(f"--{option} takes NAME=VALUE")  # The text may hold a secret.
    return tuple((name, value) for name, _, value in parts)


def _headers(given: Sequence[str]) -> tuple[tuple[str, str], ...]:
    """`@FILE` stands for that file's lines, since other users can read a command line."""
    settings: list[str] = []
    for each in given:
        try:
            lines = Path(each[1:]).read_text("ascii", "replace") if each[:1] == "@" else None
        except OSError as error:
            raise InputError(f"--remote_header: cannot read {describe(error)}") from None
        settings += [each] if lines is None else filter(None, lines.splitlines())
    return _pairs(settings, "remote_header")


def _sorted_pairs(pairs: Mapping[str, str], what: str) -> list[pb.Pair]:
    return [pb.Pair(name=utf8(n, what), value=utf8(v, what)) for n, v in sorted(pairs.items())]


def _is_uncachable(spawn: CheckedSpawn) -> bool:
    return "no-cache" in spawn.requirements or "no-remote-cache" in spawn.requirements


class RemoteClient:
    """Threads share one."""

    def __init__(self, runtime: Runtime) -> None:
        options = runtime.options
        self.area = runtime.area
        self._policy = runtime.policy
        self._warn = runtime.warn
        self._accept_cached = options.remote_accept_cached
        given = _pairs(options.remote_default_exec_properties, "remote_default_exec_properties")
        self._properties = dict(given)
        self.trees = InputTrees(self.area.off_limits)
        self.uploads = Uploads()
        self._capabilities: pb.ServerCapabilities | None = None
        self._channel = Channel(
            Endpoint(
                options.remote_executor or "",
                utf8(options.remote_instance_name, "the instance"),
                _headers(options.remote_header),
                options.tls_certificate,
                options.tls_client_certificate,
                options.tls_client_key,
                options.remote_retries,
                options.remote_timeout,
            )
        )

    def close(self) -> None:
        self.trees.forget()
        self._channel.close()

    def run(self, attempt: Attempt) -> None:
        spawn, details = attempt.task.spawn, attempt.result.details
        caller = Caller(self._channel, attempt.cancel, self._warn)
        details.update(cache_hit=False, attempts=caller.attempts)
        try:
            _OnTheServer(
                attempt, self, caller, self._accept_cached and not _is_uncachable(spawn)
            ).run()
        except _CacheMissError:
            self.uploads.forget()
            _OnTheServer(attempt, self, caller, use_cache=False).run()

    def connect(self, caller: Caller) -> Transfer:
        if self._capabilities is None:
            capabilities = get_capabilities(caller)
            if not capabilities.execution_capabilities.exec_enabled:
                raise SpawnfsError(f"{self._channel.endpoint.url} does not execute actions")
            self._capabilities = capabilities
        return Transfer(caller, self._capabilities)

    def _platform(self, spawn: CheckedSpawn, umask: int, honoured: Sequence[str]) -> pb.Platform:
        """A server may ignore a property that it does not know, so it must have named ours."""
        properties = dict(self._properties)
        if not self._policy.for_spawn(spawn.requirements).network:
            if "network" not in honoured:
                raise SpawnfsError(
                    f"the spawn's network is blocked, and {self._channel.endpoint.url} does not "
                    "say that it can do that; require 'no-remote' too, to run it on this machine"
                )
            properties["network"] = "off"
        elif "requires-network" in spawn.requirements and "network" in honoured:
            properties["network"] = "on"
        if "umask" in honoured and umask != PLAIN_UMASK:
            properties["umask"] = f"{umask:03o}"
        return pb.Platform(properties=_sorted_pairs(properties, "the platform property"))

    @property
    def takes_modes(self) -> bool:
        assert self._capabilities is not None
        return "unix_mode" in self._capabilities.execution_capabilities.supported_node_properties

    @property
    def keeps_modes(self) -> bool:
        """Whether a command's outputs get the modes that they would get here."""
        assert self._capabilities is not None
        return self.takes_modes and "umask" in self._capabilities.spawnfs_platform_properties

    def describe(self, spawn: CheckedSpawn, root: Node, umask: int) -> tuple[Digest, Blobs]:
        """The action's digest, and its two messages."""
        env = environment(spawn.env, lambda: "/tmp")
        # The API's own working directory would move the outputs' paths too, and may not leave it.
        enter = ["/bin/sh", "-c", _ENTER, spawn.directory] if spawn.directory else []
        command = pb.Command(
            arguments=[utf8(argument, "the argument") for argument in (*enter, *spawn.argv)],
            environment_variables=_sorted_pairs(env, "the environment's"),
            output_node_properties=["unix_mode"] if self.takes_modes else [],
        )
        files = sorted(utf8(path, "the output") for path in spawn.files)
        directories = sorted(utf8(path, "the output") for path in spawn.output_dirs)
        assert self._capabilities is not None
        version = self._capabilities.high_api_version
        if (version.major, version.minor) >= (2, 1):
            command.output_paths.extend(sorted(files + directories))
        else:
            command.output_files.extend(files)
            command.output_directories.extend(directories)
        action = pb.Action(
            input_root_digest=digest_field(root.digest), do_not_cache=_is_uncachable(spawn)
        )
        # Even an empty field would change the digest, and with it what the cache holds.
        platform = self._platform(spawn, umask, self._capabilities.spawnfs_platform_properties)
        if platform.properties:
            command.platform.CopyFrom(platform)
            action.platform.CopyFrom(platform)
        if spawn.timeout:
            action.timeout.CopyFrom(time_field(spawn.timeout))
        command_data = command.SerializeToString()
        action.command_digest.CopyFrom(digest_field(digest_of(command_data)))
        data = action.SerializeToString()
        return digest_of(data), {digest_of(each): each for each in (data, command_data)}


class _CacheMissError(Exception):
    """A cached result will not do: it is a failure, or the server has lost some of its blobs."""


class _Downloads(View):
    """The inputs are on the server. Only the outputs come here."""

    def __init__(self, area: Area, layout: Layout, fetch: Callable[[str], Dropped]) -> None:
        super().__init__(area, layout)
        self._fetch = fetch

    def _stage(self) -> None:
        self.sandbox = self.root = self.written = self.area.new_sandbox()
        self._held.callback(self.area.discard, self.sandbox)

    def collect(self) -> Collected:
        self._dropped = self._fetch(self.written)
        return Collector(self.written).collect(self.layout.outputs.files, self.layout.outputs.trees)

    def dropped(self) -> Dropped:
        return self._dropped


class _OnTheServer(Pipeline):
    """All is downloaded and checked before anything reaches the execroot."""

    def __init__(
        self, attempt: Attempt, client: RemoteClient, caller: Caller, use_cache: bool
    ) -> None:
        super().__init__(attempt)
        self._client = client
        self._caller = caller
        self._use_cache = use_cache
        self._declared = set(self.task.layout.outputs.all)
        self._required = self._declared.difference(self.task.spawn.optional_outputs)

    def stage(self, held: contextlib.ExitStack) -> View:
        client, task = self._client, self.task
        self._landing = Landing(client.area.landings, task.execroot, task.layout)
        self._transfer = client.connect(self._caller)
        self._root = client.trees.build(
            task.layout, self.attempt.cancel, with_modes=client.takes_modes
        )
        self._action, self._messages = client.describe(task.spawn, self._root, task.layout.umask)
        self._cached = found = (
            cached_result(self._caller, self._action) if self._use_cache else None
        )
        if found is None:
            client.uploads.ensure(self._transfer, self._root, self._messages)
        elif found.exit_code or self._required.difference(paths_of(found)):
            raise _CacheMissError
        return held.enter_context(_Downloads(client.area, task.layout, self._fetch))

    def _upload_again(self) -> None:
        self._client.uploads.forget()
        self._client.uploads.ensure(self._transfer, self._root, self._messages)

    def execute(self, view: View) -> Exit:
        if self._cached is None:
            fresh = not self._use_cache
            response = Execution(self._caller, self._action, self._upload_again, fresh=fresh).run()
        else:
            response = pb.ExecuteResponse(result=self._cached, cached_result=True)
        self._result = result = response.result
        metadata, details = result.execution_metadata, self.attempt.result.details
        took = seconds_of(metadata.execution_completed) - seconds_of(metadata.execution_start)
        details["cache_hit"] = response.cached_result
        details["remote"] = {"worker": metadata.worker, "run": round(took, 6)}
        # Other workers report -1, or more than a process's own exit code can hold.
        ended = Exit(result.exit_code if 0 <= result.exit_code <= 255 else 255)
        ended.timed_out = response.status.code == Code.DEADLINE_EXCEEDED
        if ended.timed_out and self.task.spawn.timeout is None:
            ended.error = f"the server's time limit ran out: {response.status.message}"
        return ended

    def _fetch(self, to: str) -> Dropped:
        result = self.attempt.result
        modes = Modes(self.task.layout.umask, self._client.keeps_modes, self._root.closed)
        try:
            result.stdout, result.stderr = download_streams(self._transfer, self._result)
            download_outputs(self._transfer, self._result, self._declared, to, modes)
            return dropped_in(self._result)
        except InputError as error:
            url = self._caller.channel.endpoint.url
            raise SpawnfsError(f"{url} sent a bad result: {error}") from None
        except StatusError as error:
            raise _CacheMissError if self._cached and lacks_blobs(error) else error from None

    def deliver(self, collected: Collected) -> None:
        edited = () if self._client.keeps_modes else self.task.layout.outputs.edited
        for output in set(edited).intersection(collected.outputs):
            restore_modes(f"{self.task.execroot}/{output}", f"{collected.directory}/{output}")
        self.attempt.land(self._landing, collected)
