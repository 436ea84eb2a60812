"""The embedded endpoint: a Remote Execution server for one machine, that runs actions itself.

server      gRPC: methods, threads and limits
transfers   the calls that move blobs
execution   the calls that run actions, through `queue`, and cache their `results`
contents    every blob that is here: in the bounded `store`, or in a `workspace`
"""
