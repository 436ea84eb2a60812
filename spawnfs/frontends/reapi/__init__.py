"""The serving end of the Remote Execution API. docs/remote.md is the manual.

An engine starts `runner` for each action. That hands its `arguments` to a warm host, where
`actions` takes them. `engine` is `spawnfs serve`. Every runner imports this file, so it is empty.
"""
