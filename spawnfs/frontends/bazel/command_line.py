"""The parts of Bazel's command line: startup options, a command, its arguments, and the rest."""

from __future__ import annotations

RUNS_ACTIONS = ("build", "test", "coverage", "run")
_OTHERS = (
    "analyze-profile aquery canonicalize-flags clean config cquery dump fetch help info license "
    "mobile-install mod print_action query shutdown sync vendor version"
)
COMMANDS = frozenset([*RUNS_ACTIONS, *_OTHERS.split()])


class CommandLine:
    def __init__(self, words: list[str]) -> None:
        # A startup option's value can be a word of its own, as in `--output_base out build`.
        named = [at for at, word in enumerate(words) if word in COMMANDS]
        plain = [at for at in named if not (at and _takes_a_path(words[at - 1]))]
        at = (*plain, len(words))[0]
        end = words.index("--", at) if "--" in words[at:] else len(words)
        self.startup = words[:at]
        self.command = "".join(words[at : at + 1])
        self.arguments = words[at + 1 : end]
        self.rest = words[end:]

    def with_flags(self, flags: list[str]) -> list[str]:
        """They come last, so they win over an rc file, and over what a `--config` stands for."""
        return [*self.startup, self.command, *self.arguments, *flags, *self.rest]


def _takes_a_path(option: str) -> bool:
    ends = ("_base", "_root", "_javabase", "_out", "bazelrc")
    return option.startswith("--") and "=" not in option and option.endswith(ends)
