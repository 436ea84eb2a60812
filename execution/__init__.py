"""Running spawns. The loose files are the run itself, and each folder is one of its concerns.

An `executor` plans a batch into tasks, and its `scheduler` gives each to a strategy. That makes an
`attempt`, by way of the one `pipeline`. All that they share is in the `runtime`. A `session`
takes spawns one by one instead: each is a `submission` that waits in `turns`, behind a `handle`.

A strategy supplies only three things: the view, what runs in it, and who gets the outputs. For
`remote` those are a directory for downloads, an action on the server, and the execroot.
"""
