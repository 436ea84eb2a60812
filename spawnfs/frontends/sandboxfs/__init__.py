"""The `sandboxfs` command: the original's flags and protocol over the mapped filesystem.

Start at `serving`, which owns the mount. `protocol` decodes each request, `mappings` makes an input
tree of it, and `sandboxes` shows that as a view.
"""
