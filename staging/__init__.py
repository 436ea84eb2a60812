"""Making a spawn's view, and getting its outputs out again. Nothing here runs a command.

A `Layout` says what to show, a `Stager` makes a `View` of it, and an `Area` holds a run's views.
`stagers/` has each way to do that, `forests/` what the real trees share, and `outputs/` the rest.
"""
