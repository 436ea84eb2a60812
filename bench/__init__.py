"""Measurement: `spawnfs bench` and `make demo`. Each part may import only those above it.

    results     a run's record, its statistics, and the performance targets
    lab         designs, and the sampler that times them by turns
    bazel       a real Bazel that needs no network
    workloads   batches of spawns, to be run under each design
    suites      workloads that time whole tools, such as Ninja with and without spawnfs
    reports     a record as tables, a page or a chart
    registry    every workload and suite, by name
    choice      which of those an experiment asks for, and under which designs
    run, demo   the two ways in

The other files are helpers for all of these.
"""
