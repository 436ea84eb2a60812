"""`spawnfs view`."""

import json

import click

from spawnfs.base.errors import InputError, within
from spawnfs.daemon import control
from spawnfs.execution.spawns.documents import read_documents, source_name


@click.group("view")
def command() -> None:
    """Serve inputs at a plain path, until destroyed."""


@command.command()
@click.argument("id")
@click.argument("inputs", metavar="INPUTS.json")
@click.option("--execroot", default=".", metavar="DIR", help="Where relative backing paths start.")
def create(id: str, inputs: str, execroot: str) -> None:
    """Serve an `inputs` map (- for standard input), and print the view's path."""
    documents = read_documents(inputs)
    with within(source_name(inputs)):
        if len(documents) != 1:
            raise InputError("it must hold one `inputs` map")
        print(control.create_view(id, documents[0], execroot=execroot))


@command.command()
@click.argument("id")
def destroy(id: str) -> None:
    """End a view. Its backing files stay."""
    control.destroy_view(id)


@command.command("list")
@click.option("--json", "as_json", is_flag=True, help="Print an object of paths by id.")
def list_views(as_json: bool) -> None:
    """Print each view's id and path."""
    views = {name: str(path) for name, path in control.list_views().items()}
    if as_json:
        print(json.dumps(views))
    for name, path in () if as_json else views.items():
        print(f"{name}\t{path}")
