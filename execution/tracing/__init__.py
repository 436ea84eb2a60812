"""Learning which files a command uses. Every tracer gives the same record, `accesses`.

`listening` runs a build tool under `listener/`, a C program that notes accesses in a `spool`.
`views` reads them from a view instead, for replays, and for `audit` and `discovery`.
"""
