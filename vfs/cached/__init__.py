"""`fuse-cached`: a read-only filesystem that keeps the kernel's caches warm between spawns.

Start at `filesystem`, which answers the requests that `codec` decodes. A `slot` remembers what the
kernel was told about one view, and `pool` chooses a slot for each spawn.
"""
