"""Input trees, and the two filesystems that serve them. No sockets and no spawns."""
