"""Prefixes that run a command as on the hosts that people have."""

import sys
from pathlib import Path

BWRAP = ["bwrap", "--dev-bind", "/", "/", "--unshare-user"]
NO_FUSE = [*BWRAP, "--dev-bind", "/dev/null", "/dev/fuse"]


def denying(*what):
    return [sys.executable, str(Path(__file__).with_name("deny.py")), ",".join(what)]


CONTAINER = [*NO_FUSE, *denying("namespaces")]
