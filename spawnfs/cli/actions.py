"""`spawnfs actions`."""

import json

import click

_JSON = "Print one object for each action, with state, seconds, mnemonic, target and digest."


@click.command("actions")
@click.argument("address", required=False)
@click.option("--json", "as_json", is_flag=True, help=_JSON)
def command(address: str | None, as_json: bool) -> None:
    """List the running and queued actions of `spawnfs bazel` and `spawnfs serve`.

    ADDRESS is what `serve` was given as --listen, if anything.
    """
    from spawnfs.frontends.reapi.unfinished import unfinished_actions

    actions = unfinished_actions(address)
    for each in actions:
        what = f"{each.mnemonic} {each.target}".strip() or f"action {each.digest}"
        line = (
            f"{each.state:<8}{each.seconds:7.1f} s  {what if what.isprintable() else ascii(what)}"
        )
        print(json.dumps(each._asdict()) if as_json else line)
    if not (actions or as_json):
        print("no action is running or queued")
