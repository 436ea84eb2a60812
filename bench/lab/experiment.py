"""What a run is asked to do."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from spawnfs import Options
from spawnfs.bench.results.record import Delays


@dataclass(frozen=True, kw_only=True)
class Experiment:
    workloads: Sequence[str] = ()
    """Built-in names, spawn files or Ninja manifests. Empty for the default choice."""
    designs: Sequence[str] = ()
    """Empty for all that can run here."""
    targets_only: bool = False
    whole_commands: bool = False
    repeats: int | None = None
    """None to sample until the verdict is firm, or the budget is spent."""
    budget: float | None = None
    """Seconds for each workload."""
    warm_ups: int | None = None
    """Untimed rounds before a suite's first. None for the suite's own number."""
    entry_latencies: Sequence[float] = ()
    request_latencies: Sequence[float] = ()
    scale: float = 1
    scratch: str | None = None
    options: Options = field(default_factory=Options)
    """What all designs share. `execroot` is for spawn files."""
    command: str = ""

    @property
    def delays(self) -> list[Delays]:
        """Each workload runs under each of these."""
        entries, requests = self.entry_latencies or [0], self.request_latencies or [0]
        return sorted({Delays(entry, request) for entry in entries for request in requests})

    @property
    def is_delayed(self) -> bool:
        return any(map(any, self.delays))
