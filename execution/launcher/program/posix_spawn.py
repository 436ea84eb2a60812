"""`posix_spawn`, from the C library itself.

`os.posix_spawn` can start a session only if Python was built against a C library that could.
conda-forge's Pythons were not, though the library that they run on can.
"""

import ctypes
import os
import sys

_DEFAULT_SIGNALS, _SET_MASK = 0x4, 0x8
_NEW_SESSION = 0x400 if sys.platform == "darwin" else 0x80
_Opaque = ctypes.c_uint64 * 128  # Room for any C library's attributes, actions or set of signals.

_libc = ctypes.CDLL(None)


def _check(code: int) -> None:
    if code:
        raise OSError(code, "")


def _strings(words: list[str]) -> object:
    return (ctypes.c_char_p * (len(words) + 1))(*map(os.fsencode, words))


def spawn(
    program: str, argv: list[str], env: dict[str, str], descriptors: list[int], new_session: bool
) -> int:
    """The id of a process with default signals, whose descriptors from 0 are `descriptors`."""
    pid, actions, attributes, signals = ctypes.c_int(), _Opaque(), _Opaque(), _Opaque()
    _check(_libc.posix_spawn_file_actions_init(actions))
    _check(_libc.posix_spawnattr_init(attributes))
    try:
        for number, descriptor in enumerate(descriptors):
            _check(_libc.posix_spawn_file_actions_adddup2(actions, descriptor, number))
        _libc.posix_spawnattr_setsigmask(attributes, signals)
        _libc.sigfillset(signals)
        _libc.posix_spawnattr_setsigdefault(attributes, signals)
        flags = _DEFAULT_SIGNALS | _SET_MASK | (_NEW_SESSION if new_session else 0)
        _check(_libc.posix_spawnattr_setflags(attributes, ctypes.c_short(flags)))
        words, settings = _strings(argv), _strings([f"{k}={v}" for k, v in env.items()])
        path = os.fsencode(program)
        _check(_libc.posix_spawn(ctypes.byref(pid), path, actions, attributes, words, settings))
    finally:
        _libc.posix_spawnattr_destroy(attributes)
        _libc.posix_spawn_file_actions_destroy(actions)
    return pid.value
