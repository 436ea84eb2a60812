"""View paths and backing paths: one spelling for each, and a refusal for the rest."""

import functools
import os
from collections.abc import Collection, Iterable, Set
from typing import TypeAlias

from spawnfs.base import limits
from spawnfs.base.errors import InputError, quote

AnyPath: TypeAlias = str | os.PathLike[str]


def encoded(text: str) -> bytes:
    """The bytes that the kernel will see."""
    if "\0" in text:
        raise InputError(f"{quote(text)} holds a NUL character")
    try:
        return os.fsencode(text)
    except UnicodeEncodeError:
        raise InputError(
            f"{quote(text)} is not valid text (write a raw byte 0xNN as \\udcNN)"
        ) from None


def _checked(path: str) -> list[str]:
    if not path:
        raise InputError("a path is empty")
    raw = encoded(path)
    if len(raw) > limits.PATH_BYTES:
        raise InputError(f"{quote(path)} is longer than {limits.PATH_BYTES} bytes")
    if len(raw) > limits.NAME_BYTES and max(map(len, raw.split(b"/"))) > limits.NAME_BYTES:
        raise InputError(f"{quote(path)} has a name longer than {limits.NAME_BYTES} bytes")
    return [name for name in path.split("/") if name not in ("", ".")]


def check_name(name: object) -> None:
    """Refuses what cannot be the name of one entry in a directory."""
    if (
        not isinstance(name, str)
        or name in ("", ".", "..")
        or "/" in name
        or "\0" in name
        or len(encoded(name)) > limits.NAME_BYTES
    ):
        raise InputError(
            f"{quote(name)} is not a file name: 1 to {limits.NAME_BYTES} bytes, no slash or NUL"
        )


def view_path(path: str) -> str:
    """`path` without `./`, `//` or a trailing slash. The root of the view is ''."""
    names = _checked(path)
    if path.startswith("/"):
        raise InputError(f"view path {quote(path)} is absolute; it must be relative to the view")
    if ".." in names:
        raise InputError(f"view path {quote(path)} has a '..' component")
    if len(names) > limits.PATH_DEPTH:
        raise InputError(f"view path {quote(path)} is deeper than {limits.PATH_DEPTH} levels")
    return "/".join(names)


def relative_to(path: str, root: str) -> str:
    """An absolute `path` inside the link-free `root` as a relative one.

    Links are followed only until the path is inside, since a shell's $PWD may hold some.
    """
    for above in (*ancestors(path), path) if path.startswith("/") else ():
        real = above if is_within(root, above) else os.path.realpath(above)
        if is_within(real, root):
            return f"./{real[len(root) :]}{path[len(above) :]}"
        if above == path:
            raise InputError(
                f"view path {quote(path)} is absolute, and outside the execroot {root}"
            )
    return path


def host_path(path: str, root: str) -> str:
    """`path` made absolute and tidy. `..` stays, as only the disk knows where it leads."""
    tidy = "/".join(_checked(path))
    if path.startswith("/"):
        return f"/{tidy}"
    return f"{root.rstrip('/')}/{tidy}" if tidy else root


def all_legal(paths: Collection[str]) -> bool:
    """Whether no path has a character or a length that is refused. An empty one passes.

    A few passes in C over all the paths, in place of several calls in Python for each. It errs
    towards False, which only costs time.
    """
    text = "".join(paths)
    try:
        sizes = map(len, paths if text.isascii() else map(os.fsencode, paths))
        return "\0" not in text and max(sizes, default=0) <= limits.NAME_BYTES
    except UnicodeEncodeError:
        return False


def all_tidy(paths: Collection[str]) -> bool:
    """As `all_legal`, and none needs tidying, leading slashes aside. It is several times slower."""
    text = "\0".join(["", *paths, ""]).replace("\0/", "/").replace("\0", "/")
    odd = "//" in text or ("/." in text and ("/./" in text or "/../" in text))
    return not odd and all_legal(paths)


def is_within(path: str, directory: str) -> bool:
    return path == directory or path.startswith(directory.rstrip("/") + "/")


def is_within_any(path: str, directories: Set[str]) -> bool:
    """It costs the same however many `directories` there are. The root does not count as one."""
    return not directories.isdisjoint([path, *ancestors(path)])


def ancestors(path: str) -> list[str]:
    """The directories above `path`, outermost first, without the root."""
    found = []
    while path := path.rpartition("/")[0]:
        found.append(path)
    return found[::-1]


def with_ancestors(directories: Iterable[str]) -> set[str]:
    """The root, which is '', is left out."""
    found: set[str] = set()
    for path in directories:
        while path and path not in found:
            found.add(path)
            path = path.rpartition("/")[0]
    return found


def by_directory(paths: Iterable[str]) -> dict[str, list[str]]:
    """For each directory, the paths in or below it."""
    found: dict[str, list[str]] = {}
    for path in paths:
        for directory in ancestors(path):
            found.setdefault(directory, []).append(path)
    return found


def outermost(paths: Collection[str]) -> list[str]:
    """Those that lie in no other, sorted."""
    known = set(paths)
    return sorted(path for path in known if known.isdisjoint(ancestors(path)))


class Locator:
    """Gives paths one spelling: absolute, with no link but in the last name. It asks the disk about
    each directory once."""

    def __init__(self, start: str) -> None:
        self._directories = functools.cache(
            lambda spelling: os.path.realpath(os.path.join(start, spelling)).rstrip("/")
        )

    def __call__(self, spelling: str) -> str:
        above, slash, name = spelling.rpartition("/")
        if name in ("", ".", ".."):
            return self._directories(spelling)
        return f"{self._directories(above or slash)}/{name}"


def with_link_target(path: str) -> tuple[str, ...]:
    """The path, and if it is a link the file that it leads to."""
    return (path, os.path.realpath(path)) if os.path.islink(path) else (path,)


def find_program(name: str, search: str | None = None) -> str | None:
    """As `shutil.which`, whose import would bring three compression libraries to every run."""
    for directory in os.get_exec_path(None if search is None else {"PATH": search}):
        path = os.path.abspath(os.path.join(directory, name))
        if os.path.isfile(path) and os.access(path, os.X_OK):
            return path
    return None
