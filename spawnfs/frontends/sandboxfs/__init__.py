"""The `sandboxfs` command: the original's flags and protocol over the mapped filesystem.

`protocol` cuts the input into requests and decodes them, `mappings` makes input trees, and
`sandboxes` shows those as views. `command`, `flags` and `serving` own the process and the mount.
"""
