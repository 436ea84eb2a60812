"""`fuse-traced`: `fuse-cached` that reports each file that is opened. `spawnfs ninja` uses it.

It is not among the stagers that a user can name: its inputs keep their write bits.
"""

from spawnfs.base.errors import InputError, UnavailableError
from spawnfs.staging.fuse_cached import FuseCachedStager


class FuseTracedStager(FuseCachedStager):
    name = "fuse-traced"

    def probe(self) -> None:
        try:
            super().probe()
        except InputError:
            with self.daemon.borrowed() as client:
                if not client.stop(if_idle=True):
                    raise UnavailableError(
                        "an earlier version's daemon is still in use, and cannot trace",
                        "run `spawnfs daemon stop` once you can spare its views",
                    ) from None
            super().probe()
