"""Input trees, and the filesystems that serve them. No sockets and no spawns.

Start at `tree`, which describes a view, and `folder`, which says what one of its directories holds
now. `cached`, `direct` and `mapped` are the filesystems. What they or stagers share is here.

`mapped` is sandboxfs's design, on a FUSE library. It needs no namespaces and gives any program a
plain path, so it serves lasting views, workers, the `sandboxfs` command and macOS. The other two
speak the kernel's protocol themselves, so that they can refuse OPEN, after which a warm file costs
no request. pyfuse3 cannot do that: its `read` gets only the handle from OPEN, and no inode.
"""
