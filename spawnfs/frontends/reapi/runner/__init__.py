"""Running actions for another project's engine, such as BuildBox's.

The engine starts `command` for each action. That sends its `arguments` to a long-lived process,
where `handler` runs it. `buildbox` keeps such an engine running for `spawnfs serve`.
"""
