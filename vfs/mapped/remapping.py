"""Adding mappings to a verbatim view that is in use, and taking them away."""

from spawnfs.vfs.folder import Folder
from spawnfs.vfs.mapped.directory import MappedDirectory
from spawnfs.vfs.tree import BASE, EMPTY, Dir


def remap(directory: MappedDirectory, old: Dir, new: Dir) -> None:
    """Makes `directory` show `new` in place of `old`. Both must map the same directory on disk.

    Directories that stay keep their inodes, so a process can go on working in one. It waits for
    the kernel, so the thread that serves requests must not call it.
    """
    directory.folder = Folder(new)
    for name in (old.keys() | new.keys()) - {BASE}:
        was, now = old.get(name), new.get(name)
        if was is now:
            continue
        child = directory.subdirectories.get(name)
        # A mapping was put inside what `name` showed, as opposed to over it.
        stays = isinstance(now, dict) and (was is not None or BASE not in now)
        if child is not None and isinstance(now, dict) and stays:
            remap(child, was if isinstance(was, dict) else EMPTY, now)
        elif was is not None or directory.identity is not None:
            # Otherwise the name was missing, and the kernel does not cache that.
            directory.subdirectories.pop(name, None)
            directory.view.shared.kernel.drop_entry(directory, name)
