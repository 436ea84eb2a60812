"""`fuse-direct`: the slots of `fuse-cached`, taking writes themselves, for hosts with no overlay.

Start at `scratch`, which lays one command's own files over a slot's inputs, and takes them off
again. `filesystem` answers the requests that `codec` decodes, and `edits` changes names.

A warm input costs no request. Each `write` costs one, or two if it starts inside a page and runs
past it, and making a file costs three or four. Slots share no files, so jobs that run at once each
read an input cold. Inode numbers pass 32 bits once a daemon has served two million files.

A view's path goes to a later spawn, so a server that a command has left outside the sandbox must
not go on using it.
"""
