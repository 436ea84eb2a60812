"""What to change for a finding, in each generator's terms. `{it}` stands for the file."""

from collections.abc import Mapping
from typing import Literal, TypeAlias

from spawnfs.frontends.generators.generator import Name

StepKind: TypeAlias = Literal["custom", "compile", "link", "archive", "module"]
Remedy: TypeAlias = Literal["source", "generated", "header", "output", "revision", "unused"]
"""What the step must declare. It need only wait for a "header", which its depfile lists.
"unused" is what it need not declare."""

_OF_ANY_SOURCE = "add {it} to the OBJECT_DEPENDS property of one of the target's sources"
_POST_BUILD = "add {it} to the BYPRODUCTS of an add_custom_command(TARGET ... POST_BUILD)"
_REWRITE = (
    "write a custom_target() in its place that depends on {it}: a Meson module or generator() "
    "makes this command, and has no argument for that"
)
_GENERATED_SOURCE = "make the source the output of a custom_target() that depends on {it}"
_NOT_LINKED = "remove {it} from the target's LINK_DEPENDS property"
_NOT_IN_MESON = "have the command not leave {it}, or use --ignore: Meson cannot declare {it}"
# By generator and remedy. An entry such as "source of link" is for one kind of step only.
REMEDIES: dict[Name, dict[str, str]] = {
    "cmake": {
        "source": "add {it} to the custom command's DEPENDS",
        "source of compile": "add {it} to the OBJECT_DEPENDS property of the source",
        "source of link": "add {it} to the target's LINK_DEPENDS property",
        "source of archive": _OF_ANY_SOURCE,
        "header": "use add_dependencies() to wait for a target that builds {it}",
        "output": "add {it} to the custom command's BYPRODUCTS",
        "output of compile": "add {it} to the OBJECT_OUTPUTS property of the source, and to the "
        "target's ADDITIONAL_CLEAN_FILES",
        "output of link": _POST_BUILD,
        "output of archive": _POST_BUILD,
        "revision": "run it in every build, from add_custom_target() with BYPRODUCTS",
        "unused": "remove {it} from the custom command's DEPENDS",
        "unused of compile": "remove {it} from the OBJECT_DEPENDS property of the source",
        "unused of link": _NOT_LINKED,
        "unused of archive": _NOT_LINKED,
    },
    "meson": {
        "source": "add {it} to the custom target's depend_files",
        "source of compile": _GENERATED_SOURCE,
        "source of link": "add {it} to the target's link_depends",
        "source of module": _REWRITE,
        "generated": "add the target that makes {it} to the custom target's depends",
        "generated of compile": _GENERATED_SOURCE,
        "generated of link": "add the target that makes {it} to this one's link_depends, or to its "
        "link_with if that is a library",
        "generated of module": _REWRITE,
        "header": "add the target that makes {it} to this one's sources",
        "output": "add {it} to the end of the custom target's output, and change @OUTPUT@ to "
        "@OUTPUT0@ if that was the only one",
        **{f"output of {kind}": _NOT_IN_MESON for kind in ("compile", "link", "module")},
        "revision": "set the custom target's build_always_stale, or use vcs_tag()",
        "unused": "remove {it} from the custom target's input, depend_files or depends",
        "unused of compile": "remove {it} from the target's sources",
        "unused of link": "remove {it} from the target's link_depends",
        "unused of module": "remove {it} from the arguments of the call, or use --ignore if Meson "
        "adds {it} by itself",
    },
    "gn": {
        "source": "add {it} to the target's inputs",
        "generated": "add {it} to the target's inputs, and what makes {it} to its deps",
        "header": "add the target that makes {it} to this target's deps",
        "output": "add {it} to the target's outputs",
        "revision": "add the repository's logs/HEAD to the target's inputs",
        "unused": "remove {it} from the target's inputs or sources",
    },
}


def remedy_in(table: Mapping[str, str], remedy: Remedy, kind: StepKind) -> str:
    remedy = remedy if remedy in table else "source"
    return table.get(f"{remedy} of {kind}", table[remedy])
