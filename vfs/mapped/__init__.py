"""`fuse`: a read/write filesystem of mappings, one directory per view.

The node logic knows no FUSE binding and fails with OSError. Two thin adapters bind it.
"""
