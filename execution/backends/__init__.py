"""Backends: each decides what a command can reach, besides its view."""
