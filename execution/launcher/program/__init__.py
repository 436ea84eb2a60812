"""The launcher's own process. It runs under `python -I -S`, and imports as little as it can.

`main` takes each command. `namespaces` enters the sandbox, and `kept_mounts` renews that between
commands. `processes` starts and kills them, and the `supervisor` answers their held-up calls.
"""
