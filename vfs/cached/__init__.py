"""`fuse-cached`: a read-only filesystem that keeps the kernel's caches warm between spawns."""
