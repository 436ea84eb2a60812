"""Batches of spawns for the lab to time under each design: built-in ones, which are generators
of `Case`s, and a user's spawn file or Ninja build.

To add one, write a generator of `Case`s, like `walk` in `synthetic`. Name it in `registry`, and put
any target in `results.targets`. Keep each input at its own view path in the execroot (a link will
do), so that `local` runs in place.
"""
