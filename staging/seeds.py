"""Inputs at or inside an output. The command gets copies, which it may edit and which can land."""

import os
import stat

from spawnfs.base.errors import InputError
from spawnfs.base.imitation import NO_DELAY, Delay
from spawnfs.staging.disk import below, is_directory, status_of
from spawnfs.staging.files import copy_attributes, copy_input, write_content
from spawnfs.vfs.backing import Resolver
from spawnfs.vfs.folder import BackingError, Folder, OnDisk, input_mode
from spawnfs.vfs.tree import Content, Dir, File, Hashed, Symlink
from spawnfs.vfs.walk import walk


def copy_seeds(seeds: Dir, root: str, resolver: Resolver, delay: Delay = NO_DELAY) -> None:
    """Each copy is as like its source as can be, since it may go on to replace it."""
    directories: list[tuple[str, str]] = []
    first_names: dict[tuple[int, int], str] = {}
    for view_path, found in walk(seeds, resolver):
        path = f"{root}/{view_path}"
        is_new = not (isinstance(found, Folder) and is_directory(path))
        if is_new:
            delay()
        if isinstance(found, Folder):
            if is_new:
                os.mkdir(path)
                os.chmod(path, found.mode)
            if found.disk is not None:
                directories.append((found.disk or "/", path))
        elif isinstance(found, Symlink):
            os.symlink(found.target, path)
        elif not isinstance(found, OnDisk):
            write_content(found, path, mode=seed_mode(found))
        else:
            try:
                _copy_file(found, path, first_names)
            except BackingError as error:
                raise InputError(error.at(view_path)) from None
    for source, path in reversed(directories):
        copy_attributes(source, path, os.lstat(source))


def seed_mode(found: OnDisk | Content) -> int:
    """One with no mode of its own is writable, so that it can be edited."""
    source = found.source if isinstance(found, OnDisk) else found
    if isinstance(source, Hashed | Content):
        has_mode = source.mode is not None
    else:
        has_mode = isinstance(source, str) or source.executable is None
    return input_mode(found) | (0 if has_mode else stat.S_IWUSR)


def _copy_file(found: OnDisk, path: str, first_names: dict[tuple[int, int], str]) -> None:
    status = found.status
    if isinstance(found.source, File) and found.source.executable is not None:
        copy_input(found.path, path, mode=seed_mode(found))
        return
    first = path
    if status.st_nlink > 1:
        first = first_names.setdefault((status.st_dev, status.st_ino), path)
    if first == path:
        copy_input(found.path, path, mode=0o600)
        copy_attributes(found.path, path, status)
    else:
        os.link(first, path)


def restore_modes(original: str, edited: str) -> None:
    """For an edit made where only the execute bit could go, so that a private file stays so."""
    for path, new in below(edited):
        old = status_of(original + path[len(edited) :])
        kinds = old and stat.S_IFMT(old.st_mode) == stat.S_IFMT(new.st_mode) != stat.S_IFLNK
        if old and kinds and bool(old.st_mode & 0o111) == bool(new.st_mode & 0o111):
            os.chmod(path, stat.S_IMODE(old.st_mode))
