"""Making a spawn's view, and getting its outputs out again. Nothing here runs a command.

A `Layout` says what to show, a `Stager` makes a `View` of it, and an `Area` holds a run's views.
`stagers/` has each way to do that, `forests/` what the real trees share, and `outputs/` the rest.

`auto` never makes a forest of links, but `symlink-reuse` is the baseline to beat, so it is tuned
like the product. A forest's link dangles if its source is in a blocked path or under a tmpfs.
Without namespaces or FUSE, `auto` makes copies. The alternative, a forest in which Landlock allows
reading only each link's target, was slower once the sources were many, and a tool that resolves a
link would still land beside the source, where its generated inputs are missing.

To add a stager that makes a real tree, subclass `PhysicalStager` and give it `place_file`. For any
other, subclass `Stager` and `View`.
"""
