"""The interface that physical and virtual stagers share."""

import abc
from typing import ClassVar

from spawnfs.daemon.client import ClientPool
from spawnfs.staging.area import Area
from spawnfs.staging.layout import Layout
from spawnfs.staging.view import View


class Stager(abc.ABC):
    """Makes views, for any number of threads."""

    name: ClassVar[str]
    real_files: ClassVar[bool] = True
    """False if inputs are links, which a tool can follow out of the view."""
    relinks: ClassVar[bool] = False
    """True if staging links to the sources, and so moves their ctime."""
    needs_linux: ClassVar[bool] = False
    needs_overlay: ClassVar[bool] = False
    has_slots: ClassVar[bool] = False
    """If False, each view is a ChangingView. A slot cannot change under a process."""
    audits: ClassVar[bool] = False
    checks_digests: ClassVar[bool] = False
    """Whether it shows a `Hashed` input only if that matches its digest."""
    weakness: ClassVar[str] = ""
    """What a user loses when `auto` must settle for it."""

    def __init__(self, area: Area, daemon: ClientPool) -> None:
        self.area = area
        self.daemon = daemon

    def probe(self) -> None:  # noqa: B027 (most stagers work anywhere)
        """Raises UnavailableError if this host rules the stager out."""

    @abc.abstractmethod
    def view(self, layout: Layout, kept: str | None = None) -> View:
        """Nothing is staged until the view is entered."""

    def close(self) -> None:  # noqa: B027 (few stagers keep anything between spawns)
        """The run is over."""
