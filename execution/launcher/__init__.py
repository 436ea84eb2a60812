"""The launcher: a small process that starts one command at a time, and outlives all that it starts.

Unlike a thread, it can adopt and kill one command's orphans, do so even if the client is killed,
and stay in a sandbox from one spawn to the next. The loose files are the client's side: start at
`pool`. `program/` is the launcher's own, and `protocol` is what the two say.
"""
