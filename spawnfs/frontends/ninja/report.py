"""Findings, in words that say what to add to the build file, and as JSON."""

import itertools
import os
from collections.abc import Collection, Iterator

from spawnfs.frontends.ninja.request import Finding, Kind

_SHOWN = 8
_PROBLEMS: dict[Kind, str] = {
    "undeclared-input": "{output} reads {these}, yet an edit there would not rebuild it",
    "unordered-input": "{output} needs {these}, yet nothing makes it wait until that is built",
    "undeclared-output": "the command for {output} leaves {these}, which no edge declares",
}
_REMEDIES: dict[str, dict[Kind, str]] = {
    "cmake": {
        "undeclared-input": "add {it} to the custom command's DEPENDS, the source's OBJECT_DEPENDS "
        "or the target's LINK_DEPENDS",
        "unordered-input": "add {it} to the custom command's DEPENDS or the target's sources, or "
        "use add_dependencies()",
        "undeclared-output": "add {it} to the custom command's BYPRODUCTS or the source's "
        "OBJECT_OUTPUTS",
    },
    "meson": {
        "undeclared-input": "add {it} to the target's depend_files or link_depends",
        "unordered-input": "add the target that makes {it} to this target's sources or depends",
        "undeclared-output": "add {it} to the custom target's output",
    },
    "gn": {
        "undeclared-input": "add {it} to the target's inputs",
        "unordered-input": "add the target that makes {it} to this target's deps",
        "undeclared-output": "add {it} to the target's outputs",
    },
    "ninja": {
        "undeclared-input": "add {it} to the edge's inputs, after `|`",
        "unordered-input": "add {it} to the edge's inputs, after `|`; or after `||` if a depfile "
        "lists {it}",
        "undeclared-output": "add {it} to the edge's outputs, after `|`",
    },
}


def shown(path: str) -> str:
    """Relative if it is below the current directory, and with no control character."""
    text = path.removeprefix(f"{os.getcwd()}/")
    return text if text.isprintable() else repr(text)


def in_words(findings: Collection[Finding], generator: str) -> Iterator[str]:
    """One paragraph for each edge and kind."""
    by_edge = sorted(findings, key=lambda each: (each.output, each.kind, each.path))
    for (output, kind), group in itertools.groupby(by_edge, lambda each: (each.output, each.kind)):
        paths = [
            shown(each.path)
            + (f" (made with {shown(each.maker)})" if each.maker not in ("", each.path) else "")
            for each in group
        ]
        several = len(paths) > 1
        these = f"these {len(paths)} files" if several else paths[0]
        lines = [f"{kind}: {_PROBLEMS[kind].format(output=shown(output), these=these)}"]
        lines += [f"    {path}" for path in paths[:_SHOWN] if several]
        if len(paths) > _SHOWN:
            lines.append("    … --report lists them all")
        remedy = _REMEDIES[generator][kind].format(it="them" if several else "it")
        yield "\n".join([*lines, f"  To mend it, {remedy}."])


def as_json(findings: Collection[Finding]) -> str:
    import json

    listed = sorted({each[:3] for each in findings})
    entries = [{"kind": kind, "output": output, "path": path} for kind, output, path in listed]
    return (
        json.dumps({"format": "spawnfs-ninja", "version": 1, "findings": entries}, indent=1) + "\n"
    )
