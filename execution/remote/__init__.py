"""Both ends of the Remote Execution API. docs/remote.md is the manual.

    shared   messages, channel (calls and retries), blobs (transfer), merkle (building trees)
    client   client -> uploads, execute, download
    worker   runner (one for each action) -> host (warm) -> request, action, store, capture
    serve    engine, extra

Every runner imports this file, so it imports nothing.
"""
