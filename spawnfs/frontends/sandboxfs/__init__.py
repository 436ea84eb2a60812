"""The `sandboxfs` command: the original's flags and protocol over the mapped filesystem.

`stream` cuts the input into requests, `protocol` decodes them, `mappings` makes input trees,
and `sandboxes` shows those as views. `command` and `serving` own the process and the mount.
"""
