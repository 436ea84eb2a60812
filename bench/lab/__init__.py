"""How things are timed. A design is one way to run spawns, and a case is a batch to run.

`sampler` takes all samples: for `compare`, which times a case under each design, and for `suite`,
which times whole tools. What is timed belongs in `workloads` and `suites`.
"""
