"""The long-lived process that serves views, and how to talk to it. It knows nothing of spawns.

`wire` is the protocol (docs/protocol.md). `client` and `control` are a caller's side. `server`
answers, with `views` for each view, `sets` for input sets, and `mounts` for the two filesystems.
"""
