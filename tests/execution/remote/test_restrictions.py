"""What a spawn asks of its sandbox holds on a server too, or the spawn does not run there."""

import json

import pytest

from spawnfs import SpawnfsError
from tests.support.narrow_hosts import denying
from tests.support.project import CONNECT, sh
from tests.support.reapi.servers import Served, edit

BLOCKED = {"block-network": ""}
NO_SANDBOX = denying("namespaces", "landlock")


@pytest.mark.parametrize("strategy", ["remote", "dynamic"])
@pytest.mark.parametrize("which", ["server", "buildbox"])
def test_our_servers_block_the_network(project, port, request, which, strategy):
    def connects(requirements, **options):
        spawn = sh(CONNECT.format(port=port), requirements=requirements)
        return {"ok": True, "failed": False}[project.one(spawn, **options).status]

    url = request.getfixturevalue(which).url
    project.defaults = {"remote_executor": url, "spawn_strategy": [strategy]}
    assert connects({})
    assert not connects(BLOCKED, remote_default_exec_properties=["network=on"])
    assert not connects({}, sandbox_default_allow_network=False)
    assert connects({"requires-network": ""}, sandbox_default_allow_network=False)


def test_a_server_that_may_ignore_the_request_is_not_sent_the_spawn(remote, proxy):
    proxy.always["GetCapabilities"] = edit(lambda r: r.ClearField("spawnfs_platform_properties"))
    spawn = sh(":", requirements=BLOCKED)
    result = remote.one(spawn)
    assert result.status == "error" and "require 'no-remote'" in result.error
    assert remote.one(spawn, spawn_strategy=["dynamic"]).strategy == "linux-sandbox"
    assert {name for name, _ in proxy.calls} == {"GetCapabilities"}


def test_a_server_that_cannot_block_refuses(alone, sockets, engine):
    flags = [engine, "--stager=copy"]
    with Served(alone, f"unix:{sockets}/s", sockets, *flags, prefix=NO_SANDBOX) as served:
        alone.defaults = {"remote_executor": served.url}
        assert alone.output(sh("echo 1")) == "1\n"
        result = alone.one(sh("echo 1", requirements=BLOCKED))
    assert (result.status, result.stdout) == ("error", b"")
    assert "does not enforce a blocked network" in result.error


def test_dynamic_leaves_out_a_sandbox_that_cannot_block(project, server):
    def run(**more):
        flags = [f"--remote_executor={server.url}", "--spawn_strategy=dynamic", "--stager=copy"]
        spawn = {"argv": ["true"], "requirements": BLOCKED | more}
        return project.cli("run", "--json", *flags, "-", stdin=spawn, prefix=NO_SANDBOX)

    assert json.loads(run().stdout)["race"] == {"remote": "won"}
    refused = run(**{"no-remote": ""})
    assert refused.returncode == 125 and "does not enforce a blocked network" in refused.stderr


@pytest.mark.parametrize(
    "options",
    [
        {"sandbox_block_path": ["/etc/passwd"]},
        {"sandbox_tmpfs_path": ["/var/tmp"]},
        {"sandbox_add_mount_pair": ["/etc"]},
        {"sandbox_hermetic": True},
        {"sandbox_at_execroot": True},
        {"audit": True},
    ],
)
def test_what_a_server_cannot_be_told_keeps_a_spawn_here(remote, proxy, options):
    spawn = sh(":")
    with pytest.raises(SpawnfsError, match=f"does not enforce .*{next(iter(options))}"):
        remote.run(spawn, **options)
    for strategies in ([], ["dynamic"]):
        assert remote.one(spawn, spawn_strategy=strategies, **options).strategy == "linux-sandbox"
    assert proxy.calls == []


def test_an_image_is_refused_since_the_hosts_tools_would_run_instead(remote):
    result = remote.one(sh(":"), remote_default_exec_properties=["container-image=docker://x"])
    assert result.status == "error" and "container-image cannot be honoured" in result.error
    assert remote.output(sh("echo 1"), remote_default_exec_properties=["container-image="]) == "1\n"
