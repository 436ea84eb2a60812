"""Opening a log, and telling its format from its first bytes."""

import io

from spawnfs.base.errors import InputError
from spawnfs.frontends.execlog.compact_log import read_compact
from spawnfs.frontends.execlog.json_log import read_json
from spawnfs.frontends.execlog.model import Log

_ZSTD = b"\x28\xb5\x2f\xfd"


def read_log(file: io.BufferedReader, execroot: str) -> Log:
    start = file.peek(64)[:64]
    if start.startswith(_ZSTD):
        return read_compact(file, execroot)
    if not start:
        return Log()
    if start.removeprefix(b"\xef\xbb\xbf").lstrip()[:1] in (b"{", b""):
        return read_json(file, execroot)
    raise InputError(
        "this is not an execution log that spawnfs reads; have Bazel write one with "
        "--execution_log_compact_file or --execution_log_json_file"
    )
