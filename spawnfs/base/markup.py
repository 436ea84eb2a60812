"""Building HTML and SVG so that text can never become markup."""

import html
from collections.abc import Iterable

from spawnfs.base.errors import printable


class Markup(str):
    """Safe to emit as it is."""


_HEAD = Markup(
    '<meta charset="utf-8"><meta name="viewport" content="width=device-width, initial-scale=1">'
    '<meta http-equiv="Content-Security-Policy"'
    " content=\"default-src 'none'; style-src 'unsafe-inline'\">"
)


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


def document(title: str, style: str, *body: str) -> str:
    """A page that may run no script, and fetch nothing."""
    head = tag("head", _HEAD, tag("title", title), tag("style", Markup(style)))
    return f"<!doctype html>\n{tag('html', head, tag('body', *body), lang='en')}\n"
