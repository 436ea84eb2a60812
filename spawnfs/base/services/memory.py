"""Keeping a long-lived process's size close to what it uses. Only glibc needs telling."""

import ctypes

_libc = ctypes.CDLL(None)
_ARENA_MAX = -8


def use_one_arena() -> None:
    """An arena for each thread gains nothing under the GIL, and each keeps what it once held."""
    if hasattr(_libc, "mallopt"):
        _libc.mallopt(_ARENA_MAX, 1)


def return_freed_memory() -> None:
    if hasattr(_libc, "malloc_trim"):
        _libc.malloc_trim(0)
