"""The `sandboxfs` command: the original's flags and protocol over the mapped filesystem.

Start at `serving`, which owns the mount. `protocol` decodes each request, `mappings` makes an input
tree of it, and `sandboxes` shows that as a view.

docs/sandboxfs.md has the main differences from the original. These are deliberate too:

- Cached nodes go when the kernel forgets them, or with their sandbox. The original keeps them.
- A FIFO as `--input` does not hold up the mount, and the two FIFOs open in either order.
- An open, deleted file keeps its extended attributes. As in the original, its ctime does not move.
- A name on disk can be mapped over even after it has been looked up.
- A directory's link count is that on disk, or 1 if it is not on disk. The original's is always 2.
- `RUST_LOG` defaults to `warn`, and not to `error`.
"""
