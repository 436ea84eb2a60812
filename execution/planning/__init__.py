"""From a batch to tasks, and their order.

`plan` checks each spawn and lays out its view. `dependencies` finds who reads whose outputs,
through any `links` on the way, and the `ready_queue` says which tasks may start.
"""
