"""Finding blobs among a workspace's files, so that the client need not upload them.

A client names a blob by hash and size, and never by path. So all files are listed by size, and only
those of a size that is asked for are hashed. Missing one costs an upload, and never a wrong result.
"""

import collections
import contextlib
import os
import threading
import time
from collections.abc import Collection

import psutil

from spawnfs.base.reapi.digests import Digest
from spawnfs.frontends.reapi.endpoint.listings import Listings
from spawnfs.vfs.digests import FileDigests

# An estimate of what an upload costs, to weigh against the time that the last scan took.
_UPLOAD_SECONDS, _UPLOAD_BYTES_PER_SECOND = 0.0005, 50e6
# Each action brings a few blobs that no workspace has: its command, and its new directories.
_WORTH_A_SCAN_SECONDS = 0.02
_QUICK_SCAN_SECONDS = 0.05
_REST_PER_SCAN = 500
# Of many files of one size, hash no more than would take a few times as long as the uploads.
_HASHED_BYTES, _HASHED_PER_BYTE, _BYTES_PER_OPEN = 128 << 20, 50, 16 << 10


class Workspace:
    """A directory, and the external repositories that Bazel has fetched for it."""

    def __init__(
        self, root: str, digests: FileDigests, off_limits: Collection[str], output_base: str = ""
    ) -> None:
        """Without `output_base`, that is looked for."""
        self.root, self._given_base = root, output_base
        self._listings = Listings(off_limits)
        self._digests = digests
        self._by_size: dict[int, list[str]] = {}
        """The files that have not been hashed since the last scan."""
        self._by_digest: dict[tuple[str, int], list[str]] = {}
        self._scanned_for: str | None = None
        self._scanned_at = self._scan_took = 0.0
        self._servers_base: tuple[str, str | None] = ("", None)
        """The invocation for which it was last looked for, and what was found."""
        self._lock = threading.Lock()

    def find(self, wanted: Collection[Digest], invocation: str) -> dict[Digest, str]:
        """Each file that is given has just been seen to have its digest.

        `invocation` is the client's name for its build, if it has one.
        """
        with self._lock:
            found = self._look(wanted)
            lacking = [digest for digest in wanted if digest not in found]
            if lacking and self._is_scan_due(lacking, invocation):
                self._scan(invocation)
                found.update(self._look(lacking))
            return found

    def _look(self, wanted: Collection[Digest]) -> dict[Digest, str]:
        found: dict[Digest, str] = {}
        unknown: dict[int, set[Digest]] = collections.defaultdict(set)
        for digest in wanted:
            paths = self._by_digest.get(digest, [])
            while paths and self._digests.of_path(paths[-1]) != digest:
                paths.pop()
                self._scanned_for = None
            if paths:
                found[digest] = paths[-1]
            elif digest.size in self._by_size:
                unknown[digest.size].add(digest)
        for size, digests in unknown.items():
            cost, candidates = size + _BYTES_PER_OPEN, self._by_size[size]
            for _ in range(_HASHED_BYTES // cost + _HASHED_PER_BYTE * len(digests)):
                if not (candidates and digests):
                    break
                path = candidates.pop()
                if hashed := self._digests.of_path(path):
                    self._by_digest.setdefault(hashed, []).append(path)
                    if hashed in digests:
                        digests.remove(digest := Digest(*hashed))
                        found[digest] = path
        return found

    def _is_scan_due(self, lacking: Collection[Digest], invocation: str) -> bool:
        """A slow scan must pay for itself. A quick one is made for each build, and now and then."""
        sizes = sum(digest.size for digest in lacking)
        upload = len(lacking) * _UPLOAD_SECONDS + sizes / _UPLOAD_BYTES_PER_SECOND
        if upload > max(self._scan_took, _WORTH_A_SCAN_SECONDS):
            return True
        took = self._scan_took
        is_another_build = not invocation or invocation != self._scanned_for
        rested = (
            took < _UPLOAD_SECONDS or time.monotonic() - self._scanned_at > _REST_PER_SCAN * took
        )
        return took < _QUICK_SCAN_SECONDS and (is_another_build or rested)

    def _scan(self, invocation: str) -> None:
        base, tops = self._given_base or self._output_base(invocation), [self.root]
        began = time.thread_time()
        if base:
            with contextlib.suppress(OSError), os.scandir(f"{base}/external") as repositories:
                tops += [os.path.realpath(each) for each in repositories if each.is_dir()]
        by_size: dict[int, list[str]] = collections.defaultdict(list)
        for directory, names in self._listings.walk(tops):
            for name in names:
                path = f"{directory}/{name}"
                try:  # noqa: SIM105 (`suppress` would double the time of a scan)
                    by_size[os.stat(path).st_size].append(path)
                except OSError:
                    pass
        self._by_size, self._by_digest = dict(by_size), {}
        self._scanned_for, self._scanned_at = invocation, time.monotonic()
        self._scan_took = time.thread_time() - began

    def _output_base(self, invocation: str) -> str | None:
        """Bazel's, which holds the external repositories and the execroot."""
        if self._servers_base[0] != invocation:
            self._servers_base = (invocation, self._base_of_a_server())
        return self._servers_base[1] or self._base_by_its_link()

    def _base_of_a_server(self) -> str | None:
        """Bazel makes its links only as the first build ends, and only if it is not told not to."""
        for pid in psutil.pids():
            with contextlib.suppress(psutil.Error):
                words = psutil.Process(pid).cmdline()
                if f"--workspace_directory={self.root}" in words:
                    return dict(word.partition("=")[::2] for word in words).get("--output_base")
        return None

    def _base_by_its_link(self) -> str | None:
        outputs = os.path.realpath(f"{self.root}/bazel-out")
        base, found, _ = outputs.rpartition("/execroot/")
        return base if found and os.path.isdir(outputs) else None
