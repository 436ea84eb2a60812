"""Names for a build's files that mean the same in another checkout."""

import os

from spawnfs.base.paths import is_within
from spawnfs.checking.verdict import Verdict

_BUILD = "$BUILD"
# That a checkout shares one of these with a file does not make the file its neighbour.
_EVERYONES = ("/", "/tmp", "/var", "/var/tmp", "/dev", "/dev/shm")


class PortableNames:
    """`a.h` is in the repository, `$BUILD/a.o` in the build directory, and `../lib/b.h` nearby."""

    def __init__(self, verdict: Verdict) -> None:
        source = self._source = verdict.source_dir or verdict.build_dir or "/"
        build = self._build = verdict.build_dir or source
        is_in_source = build == source or (verdict.is_in_source and is_within(build, source))
        self.built_in = os.path.relpath(build, source) if is_in_source else ""
        """The build directory's name, if it is among the sources. No name then has `$BUILD`."""

    def name(self, path: str) -> str:
        def nearness(anchor: str) -> tuple[bool, int]:
            return is_within(path, anchor), len(os.path.commonpath([anchor, path]))

        anchor = self._source if self.built_in else max(self._source, self._build, key=nearness)
        if not is_within(path, anchor) and os.path.commonpath([anchor, path]) in _EVERYONES:
            return path
        relative = os.path.relpath(path, anchor)
        if anchor != self._source:
            return f"{_BUILD}/{relative}"
        return f"./{relative}" if is_within(relative, _BUILD) else relative

    def paths(self, name: str, built_in: str) -> list[str]:
        """What a name stands for here, given the `built_in` of the checkout that made it.

        After a build among the sources, `a.h` may be a source or an output. So if this build is
        elsewhere, the name stands for both.
        """
        if is_within(name, _BUILD):
            return [os.path.normpath(self._build + name.removeprefix(_BUILD))]
        path = os.path.normpath(os.path.join(self._source, name))
        then = os.path.normpath(os.path.join(self._source, built_in))
        # `make -C lib` and `make -C app` are two parts of a tree, and not one build that has moved.
        has_moved = built_in and not (self.built_in and os.path.isdir(then))
        if has_moved and not os.path.isabs(name) and (built_in == "." or is_within(path, then)):
            return [path, os.path.normpath(os.path.join(self._build, os.path.relpath(path, then)))]
        return [path]
