"""A spawn as the API's Action and Command, in the terms that one server understands."""

from collections.abc import Mapping

from spawnfs.base.errors import SpawnfsError
from spawnfs.base.reapi import pb
from spawnfs.base.reapi.digests import Digest, digest_field, digest_of
from spawnfs.base.reapi.messages import time_field, utf8
from spawnfs.base.umask import PLAIN_UMASK
from spawnfs.execution.backends.backend import environment
from spawnfs.execution.backends.policy import Policy
from spawnfs.execution.remote.blobs import Blobs, get_capabilities
from spawnfs.execution.remote.channel import Caller
from spawnfs.execution.remote.merkle import Node
from spawnfs.execution.spawns.spawn import CheckedSpawn

_ENTER = 'cd "./$0" && unset OLDPWD && exec "$@"'


def _sorted_pairs(pairs: Mapping[str, str], what: str) -> list[pb.Pair]:
    return [pb.Pair(name=utf8(n, what), value=utf8(v, what)) for n, v in sorted(pairs.items())]


def is_uncachable(spawn: CheckedSpawn) -> bool:
    return "no-cache" in spawn.requirements or "no-remote-cache" in spawn.requirements


class ActionWriter:
    """`properties` are the platform's that the user gave."""

    def __init__(self, caller: Caller, properties: Mapping[str, str], policy: Policy) -> None:
        self._url, self._properties, self._policy = caller.channel.endpoint.url, properties, policy
        self.capabilities = found = get_capabilities(caller)
        if not found.execution_capabilities.exec_enabled:
            raise SpawnfsError(f"{self._url} does not execute actions")
        self.takes_modes = "unix_mode" in found.execution_capabilities.supported_node_properties
        self.keeps_modes = self.takes_modes and "umask" in found.spawnfs_platform_properties
        """Whether a command's outputs get the modes that they would get here."""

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
        version = self.capabilities.high_api_version
        if (version.major, version.minor) >= (2, 1):
            command.output_paths.extend(sorted(files + directories))
        else:
            command.output_files.extend(files)
            command.output_directories.extend(directories)
        action = pb.Action(
            input_root_digest=digest_field(root.digest), do_not_cache=is_uncachable(spawn)
        )
        # Even an empty field would change the digest, and with it what the cache holds.
        platform = self._platform(spawn, umask)
        if platform.properties:
            command.platform.CopyFrom(platform)
            action.platform.CopyFrom(platform)
        if spawn.timeout:
            action.timeout.CopyFrom(time_field(spawn.timeout))
        command_data = command.SerializeToString()
        action.command_digest.CopyFrom(digest_field(digest_of(command_data)))
        data = action.SerializeToString()
        return digest_of(data), {digest_of(each): each for each in (data, command_data)}

    def _platform(self, spawn: CheckedSpawn, umask: int) -> pb.Platform:
        """A server may ignore a property that it does not know, so it must have named ours."""
        properties, honoured = dict(self._properties), self.capabilities.spawnfs_platform_properties
        if not self._policy.for_spawn(spawn.requirements).network:
            if "network" not in honoured:
                raise SpawnfsError(
                    f"the spawn's network is blocked, and {self._url} does not "
                    "say that it can do that; require 'no-remote' too, to run it on this machine"
                )
            properties["network"] = "off"
        elif "requires-network" in spawn.requirements and "network" in honoured:
            properties["network"] = "on"
        if "umask" in honoured and umask != PLAIN_UMASK:
            properties["umask"] = f"{umask:03o}"
        return pb.Platform(properties=_sorted_pairs(properties, "the platform property"))
