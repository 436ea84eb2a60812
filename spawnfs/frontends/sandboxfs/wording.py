"""How messages show what they were given.

Scripts match the original's messages, so its key phrases are interface, capitals and quotes
included. Keep these, whatever the words around them:

- Logs: `Mounting file system onto`, `Reached end of reconfiguration input`, `Caught signal N;
  unmounting`, `Unmounting file system failed` ... `will retry`, `Reconfigurations stopped`.
- Exit code 1: `Caught signal N`, `Failed to open reconfiguration input 'PATH'` (or `output`),
  `Failed to start CPU profile`, `Failed to mount PATH`, `Failed to map root`.
- Exit code 2: `Unrecognized option: 'NAME'`, `invalid number of arguments`, `bad mapping`, `must be
  one of`, `invalid time specification`, `invalid thread count`.
- Mappings: `Cannot map 'PATH -> TARGET (read-only)'`, and then `Already mapped`, `Root can be
  mapped at most once` or `Stat failed for`.
- Paths and prefixes: `is not absolute`, `is not normalized`, `must be relative`, `Bad prefix
  number`, `Prefix N does not exist`, `Prefix N already had path`.
- Ids: `Identifier cannot be empty`, `is not a basename`, `Unknown entry`.
"""

from spawnfs.base import limits


def bare(text: str) -> str:
    """On one line and of bounded length, whatever the input held."""
    start = text[: limits.PATH_BYTES]
    shown = start if start.isprintable() else repr(start)[1:-1]
    return shown if start == text else f"{shown}…"


def quoted(path: str) -> str:
    return f'"{bare(path)}"'
