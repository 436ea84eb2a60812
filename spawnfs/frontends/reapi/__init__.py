"""The serving end of the Remote Execution API. docs/remote.md is the manual.

There are two ways in: `endpoint/`, our own server, and `runner/`, which a farm's engine starts. The
loose files are what both share. Start at `action`, which runs one. Every runner imports this file.
"""
