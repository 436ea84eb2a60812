"""`fuse`: a read/write filesystem of mappings, one directory per view.

Start at `filesystem`, and then `directory` for lookups and `edits` for changes. These know no FUSE
binding, and fail with OSError. Two thin adapters join them to pyfuse3 and to mfusepy.
"""
