"""Every limit that spawnfs enforces. docs/reliability.md lists them for users."""

MIB = 1 << 20

MESSAGE_BYTES = 512 * MIB
SPAWN_FILE_BYTES = 2048 * MIB
INPUTS = 5_000_000
"""Entries in one manifest: a spawn's own inputs, or one input set."""
PATH_BYTES = 4095
NAME_BYTES = 255
PATH_DEPTH = 256
NESTING = 32
"""Levels of arrays and objects in a spawn file or a sandboxfs request."""
VIEWS = 4096
CAPTURED_BYTES = 64 * MIB
"""For each of a spawn's two output streams."""
