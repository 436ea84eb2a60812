"""A runner's command line: buildbox-run's options, and ours for the sandbox."""

import dataclasses
import os
from collections.abc import Sequence
from typing import Any

from spawnfs.base.errors import InputError
from spawnfs.execution.remote.channel import Endpoint
from spawnfs.execution.spawns.options import Options

# The engine adds options from release to release, so most unknown ones are ignored. Ignoring these
# would run the action with other credentials or files than were asked for.
_UNSUPPORTED = ("googleapi-auth", "credential-helper", "bind-mount", "ro-bind-mount")
_OURS = {
    field.name: field.default
    for field in dataclasses.fields(Options)
    if field.name == "stager" or field.name.startswith("sandbox_")
}


class Arguments:
    def __init__(self, directory: str, arguments: Sequence[str]) -> None:
        self._directory = directory
        self._words = [argument.removeprefix("--").partition("=")[::2] for argument in arguments]
        self._given = dict(self._words)

    def has(self, name: str) -> bool:
        return name in self._given

    def path(self, name: str) -> str | None:
        value = self._given.get(name)
        return os.path.join(self._directory, value) if value else None

    def _for_cas(self, name: str) -> str:
        return f"cas-{name}" if self._given.get(f"cas-{name}") else name

    def _number(self, name: str, default: int) -> int:
        text = self._given.get(self._for_cas(name)) or str(default)
        if not text.isdecimal():
            raise InputError(f"--{name} must be a whole number, not {text!r}")
        return int(text)

    def endpoint(self) -> Endpoint:
        for name in _UNSUPPORTED:
            if self.has(name) or self.has(f"cas-{name}"):
                raise InputError(f"--{name} is not supported")
        function = self._given.get("digest-function", "SHA256")
        if function.upper() != "SHA256":
            raise InputError(f"the digest function {function!r} is not supported; use SHA256")
        url = self._given.get(self._for_cas("remote"))
        if not url:
            raise InputError("--remote is missing")
        if url.startswith("unix:"):
            url = "unix:" + os.path.join(self._directory, url[5:].removeprefix("//"))
        headers: tuple[tuple[str, str], ...] = ()
        if token := self.path(self._for_cas("access-token")):
            with open(token, encoding="ascii", errors="replace") as file:
                headers = (("authorization", f"Bearer {file.read().strip()}"),)
        return Endpoint(
            url,
            self._given.get(self._for_cas("instance"), ""),
            headers,
            self.path(self._for_cas("server-cert")),
            self.path(self._for_cas("client-cert")),
            self.path(self._for_cas("client-key")),
            self._number("retry-limit", Endpoint.retries),
            self._number("request-timeout", 0) or Endpoint.timeout,
        )

    def sandbox_settings(self) -> tuple[tuple[str, Any], ...]:
        """The fields of Options that the command line sets."""
        settings: dict[str, Any] = {}
        for word, value in self._words:
            name = word.replace("-", "_")
            if isinstance(_OURS.get(name.removeprefix("no")), bool):
                if value not in ("", "true", "false"):
                    raise InputError(f"--{word} takes true or false, not {value!r}")
                settings[name.removeprefix("no")] = name.startswith("no") == (value == "false")
            elif name in _OURS and not value:
                raise InputError(f"--{word} needs a value, after an equals sign")
            elif name == "stager":
                settings[name] = value
            elif name in _OURS:
                path = os.path.join(self._directory, value)
                many = isinstance(_OURS[name], tuple)
                settings[name] = (*settings.get(name, ()), path) if many else path
            elif name.removeprefix("no").startswith("sandbox_"):
                raise InputError(f"unknown option --{word}")
        return tuple(sorted(settings.items()))
