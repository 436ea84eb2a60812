"""The `spawnfs bazel` process. It runs the commands that the host process asks for.

Every build pays for what this imports, so the messages are spelled out without msgspec.
"""

from __future__ import annotations

import _signal as signal  # type: ignore[import-not-found]
import os
import queue
import sys
import threading

from spawnfs.base import framing
from spawnfs.base.errors import SpawnfsError, UnavailableError
from spawnfs.base.home import Home
from spawnfs.base.paths import find_program
from spawnfs.base.python import become, original_environment
from spawnfs.execution.host_process import codec
from spawnfs.execution.host_process.connecting import connect_or_start
from spawnfs.frontends.bazel.child import HEARD, Child

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any, NoReturn

_SILENCE_SECONDS, _HELD_SECONDS = 120, 1


class BazelClient:
    def __init__(self, say: Callable[[str], None]) -> None:
        bazel = find_program("bazel")
        if bazel is None:
            raise UnavailableError("there is no `bazel` on PATH", "install Bazel or Bazelisk")
        self.bazel, self._say = bazel, say
        self._env = original_environment() if os.path.isdir("/proc/self") else dict(os.environ)
        self._inbox: queue.SimpleQueue[dict[str, Any] | None] = queue.SimpleQueue()
        self._child: Child | None = None
        self._held: list[bytes] = []
        self._is_lost = False

    def become(self, argv: list[str]) -> NoReturn:
        become(argv[0], argv, self._env)

    def build(self, request: dict[str, Any], meanwhile: Callable[[], object]) -> dict[str, Any]:
        """The fields of the Conclusion. `meanwhile` is called as each command starts."""
        columns = (os.get_terminal_size(2).columns or 80) if os.isatty(2) else 0
        self._connection = connect_or_start(None)
        here = {"directory": os.getcwd(), "columns": columns}
        self._send({"type": "BuildRequest", **here, **request})
        mask = signal.pthread_sigmask(signal.SIG_BLOCK, HEARD)
        threading.Thread(target=self._listen, daemon=True).start()
        signal.pthread_sigmask(signal.SIG_SETMASK, mask)
        while (asked := self._hear())["type"] == "Run":
            for note in asked["notes"]:
                self._say(note)
            code, was_interrupted = self._run([*asked["words"]], asked["output"], meanwhile)
            if was_interrupted and asked["output"]:
                self._show_held()
                return {"code": code or 128 + was_interrupted, "verdict": None, "script": []}
            self._send({"type": "Ended", "code": code})
        return asked

    def _run(
        self, words: list[str], output: str, meanwhile: Callable[[], object]
    ) -> tuple[int, int]:
        """Its exit code, and the signal that interrupted it, if any."""
        streams, relay, self._held = {}, None, []
        if output:
            errors, theirs = os.pipe()
            streams = {1: os.open(output, os.O_WRONLY | os.O_CREAT | os.O_TRUNC, 0o600), 2: theirs}
            relay = threading.Thread(target=self._relay, args=[errors], daemon=True)
        self._child = child = Child([self.bazel, *words], self._env, streams)
        for each in streams.values():
            os.close(each)
        if relay:
            relay.start()
        if self._is_lost:
            child.interrupt()
        meanwhile()
        code = child.wait()
        if relay:
            relay.join(_HELD_SECONDS)  # A wrapper script may leave a process that has the pipe.
        return code, 0 if self._is_lost else child.interrupted_by

    def _relay(self, errors: int) -> None:
        """A command that takes long is starting a server, fetching or analysing. Users see that."""
        import select
        import time

        due = time.monotonic() + _HELD_SECONDS
        with open(errors, "rb", 0) as pipe:
            while (left := due - time.monotonic()) > 0 and select.select([pipe], [], [], left)[0]:
                if not (data := pipe.read(1 << 16)):
                    return
                self._held.append(data)
            self._show_held()
            while data := pipe.read(1 << 16):
                _show(data)

    def _show_held(self) -> None:
        held, self._held = self._held, []
        _show(b"".join(held))

    def _send(self, message: dict[str, Any]) -> None:
        try:  # noqa: SIM105 (contextlib is slow to import)
            self._connection.sendall(codec.encode(message))
        except OSError:
            pass  # `_listen` sees the host go.

    def _listen(self) -> None:
        """Without the endpoint, Bazel would go on in its own sandbox, and check nothing."""
        try:
            while True:
                self._inbox.put(heard := codec.decode(framing.receive(self._connection)))
                if heard["type"] in ("Conclusion", "Refusal"):
                    break
        except SpawnfsError as error:
            self._inbox.put({"type": "Refusal", "cause": str(error)})
        except (EOFError, OSError):
            self._inbox.put(None)
        self._is_lost = True
        if self._child:
            self._child.interrupt()

    def _hear(self) -> dict[str, Any]:
        try:
            while (heard := self._inbox.get(timeout=_SILENCE_SECONDS)) is not None:
                if heard["type"] == "Refusal":
                    raise SpawnfsError(heard["cause"])
                if heard.get("shows_held"):
                    self._show_held()
                if heard["type"] != "Heartbeat":
                    return heard
        except queue.Empty:
            raise SpawnfsError(
                "the host process does not answer; run `spawnfs daemon stop`"
            ) from None
        raise SpawnfsError(
            "the process that runs Bazel's actions has ended, so this build is stopped; the next "
            f"starts it again. Its log is {Home().path(f'{codec.NAME}.log')}"
        )


def _show(data: bytes) -> None:
    try:
        sys.stderr.buffer.write(data)
        sys.stderr.buffer.flush()
    except OSError:
        pass  # There is nowhere left to show it.
