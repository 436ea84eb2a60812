"""Batches of spawns for the lab to time under each design: built-in ones, which are generators
of `Case`s, and a user's spawn file or Ninja build."""
