"""Our own Remote Execution server for one machine, behind `spawnfs serve` and `spawnfs bazel`.

`server` routes each call to `transfers` or `execution`. `contents` has every blob that is here: in
the bounded `store`, or where it lies in a `workspace`.
"""
