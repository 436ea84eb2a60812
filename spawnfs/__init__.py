"""spawnfs: a sandbox filesystem for build actions.

The names in `__all__` are the public API; docs/python.md describes them. All else is internal, in
layers, each of which may import only those above it:

    base        errors, limits, paths, the home, services, and the codecs that several layers use
    vfs         input trees, and the two filesystems that serve them
    daemon      the long-lived process that serves views, its protocol and its client
    staging     the stagers, their views, and output collection
    execution   spawns, the pipeline, backends, strategies, workers, the remote client, the host
    checking    judging any build tool's steps by what they accessed, and proving by replay
    frontends   other people's formats: Ninja, Bazel, sandboxfs, execution logs, remote execution
    bench       workloads, A/B runs, reports
    api, host   this interface, and the warm host's process
    cli         the command line
"""

TYPE_CHECKING = False  # Every helper process imports this file, and `typing` is slow to import.
if TYPE_CHECKING:
    from spawnfs.api import (
        Audit,
        Batch,
        Options,
        Result,
        Session,
        Spawn,
        SpawnfsError,
        create_view,
        daemon_status,
        destroy_view,
        list_views,
        load,
        run,
        run_async,
        start_daemon,
        stop_daemon,
        view,
        view_async,
    )

__version__ = "0.1.0"
__all__ = [
    "Audit",
    "Batch",
    "Options",
    "Result",
    "Session",
    "Spawn",
    "SpawnfsError",
    "create_view",
    "daemon_status",
    "destroy_view",
    "list_views",
    "load",
    "run",
    "run_async",
    "start_daemon",
    "stop_daemon",
    "view",
    "view_async",
]

if not TYPE_CHECKING:

    def __getattr__(name):
        if name not in __all__:
            raise AttributeError(f"module 'spawnfs' has no attribute {name!r}")
        import spawnfs.api

        return getattr(spawnfs.api, name)

    def __dir__():
        return [*__all__, "__version__"]
