"""What became of a spawn."""

from dataclasses import asdict, dataclass, field
from typing import Any, Literal, TypeAlias

Status: TypeAlias = Literal["ok", "failed", "timeout", "error", "skipped"]
PHASES = ("map", "stage", "run", "collect", "cleanup")
TIMEOUT_EXIT = 142


@dataclass(frozen=True)
class Audit:
    """In view paths."""

    used: list[str]
    unused: list[str]
    undeclared: list[str]
    discarded: list[str] = field(default_factory=list)


@dataclass
class Result:
    """What became of one spawn."""

    id: str
    status: Status = "skipped"
    exit_code: int | None = None
    error: str | None = None
    strategy: str | None = None
    """The concrete backend or strategy that ran the spawn."""
    stager: str | None = None
    stdout: bytes = b""
    stderr: bytes = b""
    outputs: list[str] = field(default_factory=list)
    timings: dict[str, float] = field(default_factory=lambda: dict.fromkeys(PHASES, 0.0))
    audit: Audit | None = None
    details: dict[str, Any] = field(default_factory=dict)
    """What only some spawns have, such as `debug_shell`. Each is a key of its own in JSON."""

    def to_json(self) -> dict[str, Any]:
        """The line that `spawnfs run --json` prints."""
        return {
            "id": self.id,
            "status": self.status,
            "exit_code": self.exit_code,
            "error": self.error,
            "strategy": self.strategy,
            "stager": self.stager,
            "stdout": self.stdout.decode(errors="replace"),
            "stderr": self.stderr.decode(errors="replace"),
            "outputs": self.outputs,
            "timings": {phase: round(seconds, 6) for phase, seconds in self.timings.items()},
            **({} if self.audit is None else {"audit": asdict(self.audit)}),
            **self.details,
        }
