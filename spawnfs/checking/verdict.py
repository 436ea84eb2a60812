"""What a check has to say of a build."""

from typing import Literal, TypeAlias

from msgspec import Struct

Kind: TypeAlias = Literal[
    "undeclared-input", "unordered-input", "undeclared-output", "conflicting-output", "unused-input"
]


class Location(Struct, frozen=True, order=True):
    file: str = ""
    line: int = 1


class Finding(Struct, frozen=True, order=True):
    kind: Kind
    output: str
    """The first output of the step at fault."""
    path: str
    other: str = ""
    """That of the step that makes an unordered input, or that also writes an output."""
    advice: str = ""
    location: Location = Location()
    """Where a person edits the step."""
    cause: Location = Location()
    """Findings that agree in this, in their kind and in their advice are one thing to mend."""


class Unchecked(Struct, frozen=True, order=True):
    output: str
    reason: str
    gist: str = ""
    """The reason in a few words, if the totals are to count it."""


class Verdict(Struct):
    findings: list[Finding] = []
    unchecked: list[Unchecked] = []
    checked: int = 0
    """How many steps were checked."""
    left_out: list[str] = []
    """The steps that are not meant to be checked, such as `install`."""
    commands: dict[str, str] = {}
    """Of each step that a finding names."""
    build_dir: str = ""
    source_dir: str = ""
    """The top of the repository, or of the sources if they are in none."""
    is_in_source: bool = False
    """Whether the build directory holds sources too."""
    checked_outputs: list[str] = []
    """The steps that succeeded and were checked, so that `findings` has all of theirs."""
    other_outputs: list[str] | None = None
    """Every other step of the build files, wanted or not. None if there may be more than the tool
    has shown, since a baseline takes a step that is in neither list to be deleted."""
    targets: dict[str, str] = {}
    """By output, what users call its step, if that is not the output: `//lib:parser`."""
    noun: str = "command"
    """What the totals call a step that was checked."""
