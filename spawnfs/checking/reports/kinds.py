"""What each kind of finding means, the gravest first."""

from typing import Literal, NamedTuple

from spawnfs.checking.verdict import Kind


class Meaning(NamedTuple):
    level: Literal["error", "warning", "note"]
    title: str
    harm: str
    of_one: str
    """The sentence about one step."""
    of_many: str


KINDS: dict[Kind, Meaning] = {
    "undeclared-input": Meaning(
        "error",
        "A step reads a file that it does not declare",
        "An edit to the file does not rebuild the step, so its output goes stale.",
        "{outputs} reads {files}, yet an edit there would not rebuild it",
        "{outputs} read {files}, yet an edit there would not rebuild them",
    ),
    "unordered-input": Meaning(
        "error",
        "A step needs a generated file that it does not wait for",
        "The build fails, or takes an old file, depending on timing.",
        "{outputs} needs {files}, yet nothing makes it wait until that is built",
        "{outputs} need {files}, yet nothing makes them wait until that is built",
    ),
    "conflicting-output": Meaning(
        "error",
        "Two steps write one file, and nothing keeps them apart",
        "One overwrites the other, depending on timing.",
        "the command for {outputs} writes {files}, yet both can run at once",
        "the commands for {outputs} write {files}, yet nothing keeps the writers apart",
    ),
    "undeclared-output": Meaning(
        "warning",
        "A step leaves a file that no step declares",
        "The build tool does not know of the file, so losing it rebuilds nothing.",
        "the command for {outputs} leaves {files}, which no step declares",
        "the commands for {outputs} leave {files}, which no step declares",
    ),
    "unused-input": Meaning(
        "note",
        "A step declares a file that it never touches",
        "An edit to the file rebuilds the step for nothing.",
        "{outputs} declares {files}, which its command never touched",
        "{outputs} declare {files}, which their commands never touched",
    ),
}
