"""Views that are real trees on disk: of symbolic links, hard links or copies.

`forest` builds a fresh one from a `listing`. `reuse` edits a `kept_tree` into the next spawn's.
"""
