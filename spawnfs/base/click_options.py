"""How each of our commands declares an option."""

from collections.abc import Callable
from typing import Any

import click

Decorator = Callable[[Any], Any]


def value(names: str, metavar: str, help: str, kind: Any = None, **more: Any) -> Decorator:
    """`names` has the spellings, and then the parameter if it differs: "-o --output path"."""
    return click.option(*names.split(), type=kind, metavar=metavar, help=help, **more)


def many(names: str, metavar: str, help: str, kind: Any = None) -> Decorator:
    return value(names, metavar, f"{help} Repeatable.", kind, multiple=True)


def flag(names: str, help: str, **more: Any) -> Decorator:
    return click.option(*names.split(), is_flag=True, help=help, **more)
