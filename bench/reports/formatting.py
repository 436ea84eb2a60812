"""How a figure is written, in every kind of report."""

from collections.abc import Callable

from spawnfs.bench.results import durations
from spawnfs.bench.results.record import Delays, Estimate


def number(value: float) -> str:
    size = abs(value)
    return f"{value:,.0f}" if size >= 100 else f"{value:.1f}" if size >= 10 else f"{value:.2f}"


def milliseconds(seconds: float | None) -> str:
    if seconds is None:
        return ""
    return f"{seconds * 1000:,.0f}" if seconds >= 0.01 else f"{seconds * 1000:.1f}"


def percent(share: float) -> str:
    return f"{share * 100:.1f}"


def with_interval(
    estimate: Estimate, unit: str = "x", write: Callable[[float], str] = number
) -> str:
    """For example, `1.02x (0.97-1.11)`."""
    ends = f" ({'-'.join(map(write, estimate.interval))})" if estimate.interval else ""
    return f"{write(estimate.value)}{unit}{ends}"


def count(value: float) -> str:
    """Of requests per spawn, which need not be whole."""
    return f"{value:,.0f}" if value >= 10 else f"{value:.2g}"


def imitating(delays: Delays) -> str:
    """For the end of a title."""
    return f", imitating {' and '.join(durations.described(delays))}" if any(delays) else ""
