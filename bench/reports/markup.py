"""Building HTML and SVG so that text can never become markup."""

import html
from collections.abc import Iterable

from spawnfs.base.errors import printable


class Markup(str):
    """Safe to emit as it is."""


def join(children: Iterable[str]) -> Markup:
    return Markup(
        "".join(c if isinstance(c, Markup) else html.escape(printable(c)) for c in children)
    )


def tag(name: str, /, *children: str, **attributes: object) -> Markup:
    """In an attribute's name, `_` stands for `-`, and is dropped at the end, as in `class_`."""
    listed = "".join(
        f' {key.rstrip("_").replace("_", "-")}="{html.escape(printable(str(value)))}"'
        for key, value in attributes.items()
    )
    return Markup(f"<{name}{listed}>{join(children)}</{name}>")
