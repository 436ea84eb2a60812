"""Finding what the `remote` extra installs, without importing any of it."""

import importlib.util

from spawnfs.base.errors import UnavailableError

INSTALL = "pip install '.[remote]' in a checkout of spawnfs"


def require_grpc() -> None:
    if importlib.util.find_spec("grpc") is None:
        raise UnavailableError("remote execution needs grpcio, which is not installed", INSTALL)
