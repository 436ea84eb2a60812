"""Delays as a user types them and reads them: `200us`, `1.5ms`."""

import re

from spawnfs.base.errors import InputError, quote
from spawnfs.bench.results.record import Delays

LONGEST = 1.0
_UNITS = {"s": 1, "ms": 1e-3, "us": 1e-6, "ns": 1e-9}
_FORM = re.compile(r"(\d+\.?\d*|\.\d+)\s*([mun]?s)?")


def parse(text: str) -> float:
    """In seconds."""
    # Case folding turns the micro sign into the Greek letter.
    found = _FORM.fullmatch(text.strip().casefold().replace("\N{GREEK SMALL LETTER MU}", "u"))
    if not found or (float(found[1]) and not found[2]):
        raise InputError(
            f"{quote(text)} is not a delay: give 0, or a number and one of ns, us, ms and s, "
            "as in 200us"
        )
    seconds = round(float(found[1]) * _UNITS[found[2] or "s"], 12)
    if seconds > LONGEST:
        raise InputError(f"{quote(text)} is too long a delay; the limit is {written(LONGEST)}")
    return seconds


def written(seconds: float) -> str:
    unit = next((unit for unit, size in _UNITS.items() if seconds >= size), "ns")
    return f"{seconds / _UNITS[unit]:g}{unit}" if seconds else "0"


def described(delays: Delays) -> list[str]:
    """Such as `200us for each entry`, for those that are not 0."""
    return [f"{written(s)} for each {kind}" for kind, s in delays._asdict().items() if s]
