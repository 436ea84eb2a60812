"""Workloads that time whole tools, each with designs of its own: `ninja` against `spawnfs ninja`,
for one. A suite is a function that takes a `SuiteRun`, and runs only when it is named."""
