"""`fuse-direct`: the slots of `fuse-cached`, taking writes themselves, for hosts with no overlay.

Start at `scratch`, which lays one command's own files over a slot's inputs, and takes them off
again. `filesystem` answers the requests that `codec` decodes, and `edits` changes names.
"""
