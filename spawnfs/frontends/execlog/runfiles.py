"""Where a file of the execroot appears in a runfiles tree, and the reverse."""

import re

OUTPUT_ROOT = re.compile(r"(?:bazel|blaze)-out/[^/]+/[^/]+/")


def output_root(path: str) -> str:
    """Such as `bazel-out/k8-opt/bin/`; empty for a source file."""
    root = OUTPUT_ROOT.match(path)
    return root[0] if root else ""


def short_path(source: str) -> str:
    """Relative to the workspace's directory in a tree, so `../repo/f` for an external file."""
    short = source.removeprefix(output_root(source))
    return f"../{short.removeprefix('external/')}" if short.startswith("external/") else short


def runfiles_paths(short: str, workspace: str, legacy: bool) -> list[str]:
    """Relative to the root of the tree. `legacy` is Bazel's --legacy_external_runfiles."""
    if not short.startswith("../"):
        return [f"{workspace}/{short}"]
    external = short.removeprefix("../")
    return [external, f"{workspace}/external/{external}"] if legacy else [external]


def repo_mapping_of(tree: str) -> str:
    return f"{tree.removesuffix('.runfiles')}.repo_mapping"


def possible_sources(path: str) -> list[str]:
    """For a path inside a runfiles tree; the likeliest first."""
    program, _, inside = path.partition(".runfiles/")
    if inside == "_repo_mapping":
        return [repo_mapping_of(program)]
    shorts = [inside.partition("/")[2], f"external/{inside}"]
    return [prefix + short for short in shorts for prefix in (output_root(program), "")]
