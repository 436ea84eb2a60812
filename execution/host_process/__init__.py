"""The warm host: one process for each home, which does the work that must outlast a run.

It keeps persistent workers, and runs the actions that an engine hands to `spawnfs-runner`. It is
not the daemon, with which it would share a GIL and on whose mounts it could block; but it ends when
the daemon does. `spawnfs/host_process.py` starts it.

Each job has a connection of its own, and closing that cancels the job. Every runner imports this
file, so it imports nothing.
"""
