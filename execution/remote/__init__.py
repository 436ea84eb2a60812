"""The client of the Remote Execution API. docs/remote.md is the manual.

`client` runs a spawn, through `uploads`, `execute` and `download`. The rest also serves the other
end, in `frontends/reapi`: `pb` and `messages`, `channel` (calls and retries), `blobs` (transfer)
and `merkle` (building trees).
"""
