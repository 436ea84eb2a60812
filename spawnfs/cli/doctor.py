"""`spawnfs doctor`."""

import dataclasses
import json
import textwrap

import click

from spawnfs.execution.doctor import diagnose


@click.command("doctor")
@click.option("--json", "as_json", is_flag=True, help="Print one JSON object.")
@click.option("--sandbox_base", metavar="DIR", help="Where sandboxes are made.")
def command(as_json: bool, sandbox_base: str | None) -> int:
    """Try each stager and backend, and say how to mend those that do not work.

    With --json, `limits` has what the default backend and stager lack here. `advice` has the
    changes to this host that would lift those, each with its `kind`, `explanation` and `remedy`.
    """
    diagnosis = diagnose(sandbox_base)
    stager, strategy = diagnosis.default["stager"], diagnosis.default["strategy"]
    if as_json:
        print(json.dumps(dataclasses.asdict(diagnosis)))
    else:
        for title, findings in (("Stagers", diagnosis.stagers), ("Backends", diagnosis.backends)):
            print(title)
            for name, finding in findings.items():
                print(f"  {name:<24}{'works' if finding.ok else f'no: {finding.reason}'}")
                if finding.remedy:
                    print(f"  {'':<24}remedy: {finding.remedy}")
        if strategy:
            print(f"`spawnfs run` will use {strategy} with {stager}.")
        for limit in diagnosis.limits:
            print(f"  - {limit}")
        for advice in diagnosis.advice:
            print(f"\n{textwrap.fill(advice.explanation, 100)}\n\n{advice.remedy}")
    return 0 if strategy else 1
