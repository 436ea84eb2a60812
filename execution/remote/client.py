"""Running one spawn on a server: describe it, look in the cache, upload, execute, download."""

import contextlib
from collections.abc import Callable, Sequence
from pathlib import Path

from spawnfs.base.errors import InputError, SpawnfsError, describe
from spawnfs.base.reapi import pb
from spawnfs.base.reapi.messages import Code, StatusError, lacks_blobs, seconds_of, utf8
from spawnfs.execution.attempt import Attempt
from spawnfs.execution.launcher.command import Exit
from spawnfs.execution.pipeline import Pipeline
from spawnfs.execution.remote.action import ActionWriter, is_uncachable
from spawnfs.execution.remote.blobs import Transfer
from spawnfs.execution.remote.channel import Caller, Channel, Endpoint
from spawnfs.execution.remote.download import Modes, download_outputs, download_streams, paths_of
from spawnfs.execution.remote.dropped import dropped_in
from spawnfs.execution.remote.execute import Execution, cached_result
from spawnfs.execution.remote.merkle import InputTrees
from spawnfs.execution.remote.uploads import Uploads
from spawnfs.execution.runtime import Runtime
from spawnfs.staging.area import Area
from spawnfs.staging.layout import Layout
from spawnfs.staging.outputs.collect import Collected, Collector
from spawnfs.staging.outputs.dropped import Dropped
from spawnfs.staging.outputs.landing import Landing
from spawnfs.staging.seeds import restore_modes
from spawnfs.staging.view import View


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
        self._writer: ActionWriter | None = None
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
        use_cache = self._accept_cached and not is_uncachable(spawn)
        try:
            _OnTheServer(attempt, self, caller, use_cache).run()
        except _CacheMissError:
            self.uploads.forget()
            _OnTheServer(attempt, self, caller, use_cache=False).run()

    def writer(self, caller: Caller) -> ActionWriter:
        """The server is asked what it can do once, by the first spawn that reaches it."""
        self._writer = self._writer or ActionWriter(caller, self._properties, self._policy)
        return self._writer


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
        self._writer = writer = client.writer(self._caller)
        self._transfer = Transfer(self._caller, writer.capabilities)
        self._root = client.trees.build(
            task.layout, self.attempt.cancel, with_modes=writer.takes_modes
        )
        self._action, self._messages = writer.describe(task.spawn, self._root, task.layout.umask)
        found = cached_result(self._caller, self._action) if self._use_cache else None
        self._cached = found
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
        modes = Modes(self.task.layout.umask, self._writer.keeps_modes, self._root.closed)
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
        edited = () if self._writer.keeps_modes else self.task.layout.outputs.edited
        for output in set(edited).intersection(collected.outputs):
            restore_modes(f"{self.task.execroot}/{output}", f"{collected.directory}/{output}")
        self.attempt.land(self._landing, collected)
