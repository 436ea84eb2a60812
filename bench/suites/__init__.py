"""Workloads that time whole tools, each with designs of its own: `ninja` against `spawnfs ninja`,
for one. A suite is a function that takes a `SuiteRun`, and runs only when it is named.

To add one, call `SuiteRun.compare` with its designs and a way to take one sample, as `overhead`
does, and name it in `registry`. Its targets go in the same call, or in `SuiteRun.expect`. Start
programs with `run_program`, so that Ctrl-C ends them. Every suite checks what its tools made.
"""
