"""Where a person edits a step that a generator wrote. Nothing is run, and nothing is written."""

import functools
from collections.abc import Collection, Sequence

from spawnfs.base.paths import Locator
from spawnfs.checking.verdict import Location
from spawnfs.frontends.generators.cmake_places import CMakePlaces
from spawnfs.frontends.generators.generator import Generator
from spawnfs.frontends.generators.gn_places import GnPlaces
from spawnfs.frontends.generators.meson_places import MesonPlaces


class Places:
    """`read` has the files that configuring read. Beside Makefiles, CMake lists them itself."""

    def __init__(self, generator: Generator, read: Collection[str] = ()) -> None:
        self._generator, self._read, self._locate = generator, read, Locator("/")

    def of(
        self, outputs: Sequence[str], command: str, target: str = "", path: str = ""
    ) -> Location | None:
        """The call that declared the step, or else its target, or the top of its directory's file.

        `target` says whose the step is, if that is known. For CMake it is the absolute path of
        `CMakeFiles/NAME.dir`. For GN it is an action's rule, or else the file that has the edge.
        `path` is the file of a finding. It tells a POST_BUILD command from the link before it.
        """
        if (place := self.exact(outputs, command, target, path)) or not outputs:
            return place
        if isinstance(self._reader, CMakePlaces):
            return self._real(self._reader.near(outputs, command, target))
        return (
            self._real(self._reader.near(outputs))
            if isinstance(self._reader, MesonPlaces)
            else None
        )

    def exact(
        self, outputs: Sequence[str], command: str, target: str = "", path: str = ""
    ) -> Location | None:
        """The call that declared the step. Only steps that share this have a cause in common."""
        match self._reader:
            case CMakePlaces() as cmake if outputs:
                return self._real(cmake.exact(outputs, command, target, path))
            case MesonPlaces() as meson if outputs:
                return self._real(meson.exact(outputs, command))
            case GnPlaces() as gn:
                return self._real(gn.exact(target))
        return None

    @functools.cached_property
    def _reader(self) -> CMakePlaces | MesonPlaces | GnPlaces | None:
        match self._generator.name:
            case "cmake":
                return CMakePlaces(self._generator, self._read)
            case "meson":
                return MesonPlaces(self._generator)
            case "gn":
                return GnPlaces(self._generator.build)
        return None

    def _real(self, place: Location | None) -> Location | None:
        """As with all paths in a verdict, its directories are no links."""
        return place and Location(self._locate(place.file), place.line)
