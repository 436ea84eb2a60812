"""The long-lived process that serves views, and how to talk to it. It knows nothing of spawns.

`wire` is the protocol (docs/protocol.md). `client` and `control` are a caller's side. `server`
answers, with `views` for each view, `sets` for input sets, and `mounts` for the filesystems.

What a client's author needs beyond that page and `wire`:

- A request with an unknown field is refused. After a refusal the connection stays usable, unless
  the message was too long. `status` and `stop` need no `hello`, in any version. With `if_idle`,
  `stop` spares a daemon that is in use.
- `room` has the limits that the daemon inherited and cannot raise, such as `nofile`. Larger is
  looser.
- A `companion` reads end of input when the daemon stops, and then has ten seconds to close.
- After `spread`, the reply may name an `extra` daemon, such as "extra-1". Keep the connection open,
  and make views through state/extra-1/daemon.sock, which has sets of its own. If that does not
  answer, use the first connection.
- `mount` gives a filesystem's `path`; views mount theirs as needed. For `fuse`, `changes_views`
  says whether `change_view` may swap a scratch view's inputs under an idle process. That replies
  with the report so far.
- `merkle` defines a set by a store of blobs, as in `blob_stores`. Each file is checked against its
  digest as it is read. A set that is not `watched`, or is used with no `batch`, is checked against
  the disk for every view.
- A view goes when its connection closes, unless it has an `id` and is not `owned`. One with
  `record` starts cold, and keeps the disk's times.
- The path of a `scratch` has no link in it. Under `fuse-direct`, what it holds at the start covers
  the inputs, and then only the daemon may change it. Send `check_view` once no process uses the
  view: that ends all writing, and the report names any write that was lost.
"""
