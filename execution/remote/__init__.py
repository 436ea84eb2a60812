"""The client of the Remote Execution API. docs/remote.md is the manual.

`client` runs a spawn, through `uploads`, `execute` and `download`. Our servers use the rest too:
`channel` for calls and retries, `blobs` for transfers, and `merkle` for trees.
"""
