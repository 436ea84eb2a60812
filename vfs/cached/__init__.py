"""`fuse-cached`: a read-only filesystem that keeps the kernel's caches warm between spawns.

Start at `filesystem`, which answers the requests that `codec` decodes. A `slot` remembers what the
kernel was told about one view, and `pool` chooses a slot for each spawn.

A command runs in an overlay on its slot, so writes, `mmap`, locks and sockets never reach Python.
The kernel logs a line about `xino` for each overlay. Only turning `xino` off would silence that,
and `du -x` would then leave the inputs out.

A cold file costs two requests, a lookup and a read. Nothing reads ahead of the command, as that did
not pay on real trees. Nor does a lookup push the bytes (FUSE_NOTIFY_STORE): the command nearly
always starts its read first and locks the page, so each would wait for the other.
"""
