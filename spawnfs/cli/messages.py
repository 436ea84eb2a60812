"""How every command tells the user."""

import contextlib
import sys

REFUSED = 125


def say(message: str) -> None:
    with contextlib.suppress(OSError):  # There is nowhere left to say so.
        print(f"spawnfs: {message}", file=sys.stderr, flush=True)
