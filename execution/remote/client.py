"""Running one spawn on a server: describe it, look in the cache, upload, execute, download."""

from collections.abc import Callable, Sequence
from typing import Any

from spawnfs.daemon.merkle import Digest
from spawnfs.execution.attempt import Attempt
from spawnfs.execution.backends.backend import DEFAULT_PATH
from spawnfs.execution.options import Options
from spawnfs.execution.remote.blobs import Blobs, Transfer, get_capabilities
from spawnfs.execution.remote.channel import Caller, Channel, Endpoint
from spawnfs.execution.remote.download import download_outputs, download_streams, paths_of
from spawnfs.execution.remote.execute import Execution, cached_result
from spawnfs.execution.remote.merkle import InputTrees, Node
from spawnfs.execution.remote.messages import (
    Code,
    StatusError,
    digest_field,
    digest_of,
    lacks_blobs,
    pb,
    seconds_of,
    time_field,
    utf8,
)
from spawnfs.execution.remote.uploads import Uploads
from spawnfs.execution.spawn import Spawn
from spawnfs.staging.area import Area
from spawnfs.staging.collect import Collector
from spawnfs.staging.landing import Landing
from spawnfs.staging.seeds import restore_modes
from spawnfs.vfs.errors import InputError, SpawnfsError

_DEFAULT_ENV = {"PATH": DEFAULT_PATH, "TMPDIR": "/tmp"}


def _pairs(settings: Sequence[str], option: str) -> tuple[tuple[str, str], ...]:
    parts = [setting.partition("=") for setting in settings]
    if not all(name and equals for name, equals, _ in parts):
        raise InputError(f"--{option} takes NAME=VALUE")  # The text may hold a secret.
    return tuple((name, value) for name, _, value in parts)


def _sorted_pairs(pairs: dict[str, str], what: str) -> list[dict[str, str]]:
    return [{"name": utf8(n, what), "value": utf8(v, what)} for n, v in sorted(pairs.items())]


def _is_uncachable(spawn: Spawn) -> bool:
    return "no-cache" in spawn.requirements or "no-remote-cache" in spawn.requirements


class RemoteClient:
    """Threads share one."""

    def __init__(self, options: Options, area: Area, warn: Callable[[str], None]) -> None:
        self._area = area
        self._warn = warn
        self._accept_cached = options.remote_accept_cached
        given = _pairs(options.remote_default_exec_properties, "remote_default_exec_properties")
        properties = _sorted_pairs(dict(given), "the platform property")
        self._platform = {"properties": properties} if properties else None
        self._trees = InputTrees(area.off_limits)
        self._uploads = Uploads()
        self._capabilities: Any = None
        self._channel = Channel(
            Endpoint(
                options.remote_executor or "",
                utf8(options.remote_instance_name, "the instance"),
                _pairs(options.remote_header, "remote_header"),
                options.tls_certificate,
                options.tls_client_certificate,
                options.tls_client_key,
                options.remote_retries,
                options.remote_timeout,
            )
        )

    def close(self) -> None:
        self._channel.close()

    def run(self, attempt: Attempt) -> None:
        spawn, details = attempt.task.spawn, attempt.result.details
        caller = Caller(self._channel, attempt.cancel, self._warn)
        details.update(cache_hit=False, attempts=caller.attempts)
        with attempt.phase("stage"):
            landing = Landing(self._area, attempt.task.execroot, attempt.task.layout)
            transfer = self._connect(caller)
            root = self._trees.build(attempt.task.layout, attempt.cancel)
            action, messages = self._describe(spawn, root)
            fresh = not self._accept_cached or _is_uncachable(spawn)
            cached = None if fresh else cached_result(caller, action)
        if cached is not None:
            if self._land_cached(attempt, landing, transfer, cached):
                details["cache_hit"] = True
                return
            fresh = True
            self._uploads.forget()

        def upload_again() -> None:
            self._uploads.forget()
            self._uploads.ensure(transfer, root, messages)

        with attempt.phase("stage"):
            self._uploads.ensure(transfer, root, messages)
        with attempt.phase("run"):
            response = Execution(caller, action, upload_again, fresh=fresh).run()
        details["cache_hit"] = response.cached_result
        timed_out = response.status.code == Code.DEADLINE_EXCEEDED
        self._land(attempt, landing, transfer, response.result, timed_out=timed_out)
        if timed_out and spawn.timeout is None:
            attempt.result.error = f"the server's time limit ran out: {response.status.message}"

    def _connect(self, caller: Caller) -> Transfer:
        if self._capabilities is None:
            capabilities = get_capabilities(caller)
            if not capabilities.execution_capabilities.exec_enabled:
                raise SpawnfsError(f"{self._channel.endpoint.url} does not execute actions")
            self._capabilities = capabilities
        return Transfer(caller, self._capabilities)

    def _describe(self, spawn: Spawn, root: Node) -> tuple[Digest, Blobs]:
        """The action's digest, and its two messages."""
        env = dict(_DEFAULT_ENV if spawn.env is None else spawn.env)
        command = pb.Command(
            arguments=[utf8(argument, "the argument") for argument in spawn.argv],
            environment_variables=_sorted_pairs(env, "the environment's"),
            platform=self._platform,
        )
        files = sorted(utf8(path, "the output") for path in spawn.outputs)
        directories = sorted(utf8(path, "the output") for path in spawn.output_dirs)
        version = self._capabilities.high_api_version
        if (version.major, version.minor) >= (2, 1):
            command.output_paths.extend(sorted(files + directories))
        else:
            command.output_files.extend(files)
            command.output_directories.extend(directories)
        command_data = command.SerializeToString()
        data = pb.Action(
            command_digest=digest_field(digest_of(command_data)),
            input_root_digest=digest_field(root.digest),
            timeout=time_field(spawn.timeout) if spawn.timeout else None,
            do_not_cache=_is_uncachable(spawn),
            platform=self._platform,
        ).SerializeToString()
        return digest_of(data), {digest_of(each): each for each in (data, command_data)}

    def _land_cached(
        self, attempt: Attempt, landing: Landing, transfer: Transfer, result: Any
    ) -> bool:
        """False for a failure, and for a result whose blobs the server has since lost."""
        spawn = attempt.task.spawn
        if result.exit_code or {*spawn.outputs, *spawn.output_dirs} - set(paths_of(result)):
            return False
        try:
            self._land(attempt, landing, transfer, result, timed_out=False)
        except StatusError as error:
            if not lacks_blobs(error):
                raise
            return False
        return True

    def _land(
        self,
        attempt: Attempt,
        landing: Landing,
        transfer: Transfer,
        result: Any,
        *,
        timed_out: bool,
    ) -> None:
        """All is downloaded and checked before anything reaches the execroot."""
        task, spawn = attempt.task, attempt.task.spawn
        holder = self._area.new_sandbox()
        try:
            with attempt.phase("collect"):
                try:
                    streams = download_streams(transfer, result)
                    download_outputs(transfer, result, {*spawn.outputs, *spawn.output_dirs}, holder)
                except InputError as error:
                    url = self._channel.endpoint.url
                    raise SpawnfsError(f"{url} sent a bad result: {error}") from None
                attempt.result.stdout, attempt.result.stderr = streams
                # Other workers report -1, or more than a process's own exit code can hold.
                code = result.exit_code if 0 <= result.exit_code <= 255 else 255
                attempt.exited(code, timed_out=timed_out)
                collected = Collector(holder).collect(spawn.outputs, spawn.output_dirs)
                for output in set(task.layout.edited).intersection(collected.outputs):
                    restore_modes(f"{task.execroot}/{output}", f"{holder}/{output}")
                attempt.land(landing, collected)
        finally:
            self._area.discard(holder)
        metadata = result.execution_metadata
        took = seconds_of(metadata.execution_completed) - seconds_of(metadata.execution_start)
        attempt.result.details["remote"] = {"worker": metadata.worker, "run": round(took, 6)}
