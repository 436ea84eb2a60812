"""Starting with standard input, output or error closed."""

import os
import sys


def fill_closed_streams() -> None:
    """Or the next file to be opened would take that number, and get what is printed.

    What goes to a closed stream is dropped. `sys.stdin` stays None, so that a reader can say why.
    """
    while (descriptor := os.open(os.devnull, os.O_RDWR)) <= 2:
        os.set_inheritable(descriptor, True)
    os.close(descriptor)
    for descriptor, name in ((1, "stdout"), (2, "stderr")):
        if getattr(sys, name) is None:
            setattr(sys, name, open(descriptor, "w", closefd=False))  # noqa: SIM115
