"""Stagers: each builds a spawn's view in its own way, behind the one `Stager` interface."""
