"""What a check has to say of a build."""

from typing import Literal, TypeAlias

from msgspec import Struct

Kind: TypeAlias = Literal[
    "undeclared-input", "unordered-input", "undeclared-output", "conflicting-output"
]


class Finding(Struct, frozen=True, order=True):
    kind: Kind
    output: str
    """The id of the step at fault."""
    path: str
    other: str = ""
    """The id of the step that makes an unordered input, or that also writes an output."""
    advice: str = ""


class Unchecked(Struct, frozen=True, order=True):
    output: str
    reason: str


class Verdict(Struct):
    findings: list[Finding] = []
    unchecked: list[Unchecked] = []
    checked: int = 0
    """How many steps were checked."""
    left_out: list[str] = []
    """The steps that are not meant to be checked, such as `install`."""

    @property
    def is_clean(self) -> bool:
        return not (self.findings or self.unchecked)
