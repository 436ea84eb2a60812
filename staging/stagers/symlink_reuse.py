"""`symlink-reuse`: a forest of links that is kept for the next spawn."""

from spawnfs.staging.forests.kept_tree import KeptTree
from spawnfs.staging.forests.reuse import ReusingStager
from spawnfs.staging.stagers.symlink import SymlinkStager


class SymlinkReuseStager(ReusingStager, SymlinkStager):
    name = "symlink-reuse"
    kind, prefix = KeptTree, "tree"
