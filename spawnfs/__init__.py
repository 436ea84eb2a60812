"""spawnfs: a sandbox filesystem for build actions.

The names in `__all__` are the public API; docs/python.md describes them. All else is internal, in
the layers that docs/architecture.md maps. Each may import only those before it: base, vfs, daemon,
staging, execution, checking, frontends, api and host_process, bench, cli.
"""

TYPE_CHECKING = False  # Every helper process imports this file, and `typing` is slow to import.
if TYPE_CHECKING:
    from spawnfs.api import *  # noqa: F403

__version__ = "0.1.0"
__all__ = [  # noqa: F405
    "Audit",
    "Batch",
    "Handle",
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
