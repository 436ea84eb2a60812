"""Reaching the host from a process that must start quickly, and so imports next to nothing."""

from __future__ import annotations

import _socket
import os

from spawnfs.execution.host_process import codec


def connect(path: str) -> _socket.socket:
    connection = _socket.socket(_socket.AF_UNIX)
    here = os.open(".", getattr(os, "O_PATH", os.O_RDONLY))
    try:
        os.chdir(os.path.dirname(path))  # The whole path may not fit in a socket's address.
        connection.connect(os.path.basename(path))
    finally:
        os.chdir(here)
        os.close(here)
    return connection


def connect_or_start(home_root: str | None) -> _socket.socket:
    from spawnfs.base.home import Home

    home = Home(home_root)
    try:
        return connect(home.path(f"{codec.NAME}.sock"))
    except OSError:
        from spawnfs.execution.host_process.messages import host_service

        return host_service(home).connect_or_start()
