"""Finding what remote execution needs, without importing any of it."""

import importlib.util

from spawnfs.base.errors import UnavailableError

INSTALL = "pip install '.[remote]' in a checkout of spawnfs"


def require_grpc() -> None:
    """A checkout that was installed without the extra, and then updated, may lack it."""
    if importlib.util.find_spec("grpc") is None:
        raise UnavailableError("remote execution needs grpcio, which is not installed", INSTALL)
