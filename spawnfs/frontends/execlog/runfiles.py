"""Where a file of the execroot appears in a runfiles tree, and the reverse."""

import re

_OUTPUT_ROOT = re.compile(r"(?:bazel|blaze)-out/[^/]+/[^/]+/")


def runfiles_path(source: str, workspace: str) -> str:
    """Relative to the root of the tree."""
    root = _OUTPUT_ROOT.match(source)
    short = source[root.end() :] if root else source
    if short.startswith("external/"):
        return short.removeprefix("external/")
    return f"{workspace}/{short}"


def repo_mapping_of(tree: str) -> str:
    return f"{tree.removesuffix('.runfiles')}.repo_mapping"


def possible_sources(path: str) -> list[str]:
    """For a path inside a runfiles tree; the likeliest first."""
    program, _, inside = path.partition(".runfiles/")
    if inside == "_repo_mapping":
        return [repo_mapping_of(program)]
    root = _OUTPUT_ROOT.match(program)
    shorts = [inside.partition("/")[2], f"external/{inside}"]
    return [prefix + short for short in shorts for prefix in (root[0] if root else "", "")]
