"""How messages show what they were given.

Scripts match the original's messages, so its key phrases are interface, capitals and quotes
included. docs/sandboxfs.md lists them.
"""

from spawnfs.base import limits


def bare(text: str) -> str:
    """On one line and of bounded length, whatever the input held."""
    start = text[: limits.PATH_BYTES]
    shown = start if start.isprintable() else repr(start)[1:-1]
    return shown if start == text else f"{shown}…"


def quoted(path: str) -> str:
    return f'"{bare(path)}"'
