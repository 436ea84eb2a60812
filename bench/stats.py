"""Medians and their ratios, with bootstrap confidence intervals."""

import random
import statistics
from collections.abc import Sequence

from spawnfs.bench.record import Estimate

_RESAMPLES = 1000
FEWEST_SAMPLES = 3


def median(samples: Sequence[float]) -> Estimate:
    return ratio(samples, [1.0] * FEWEST_SAMPLES)


def ratio(above: Sequence[float], below: Sequence[float]) -> Estimate:
    """The ratio of the medians. The same samples always give the same interval."""
    value = statistics.median(above) / statistics.median(below)
    if min(len(above), len(below)) < FEWEST_SAMPLES:
        return Estimate(value)
    chance = random.Random(0)

    def resample(samples: Sequence[float]) -> float:
        return statistics.median(chance.choices(samples, k=len(samples)))

    ratios = sorted(resample(above) / resample(below) for _ in range(_RESAMPLES))
    tail = _RESAMPLES // 40
    return Estimate(value, (ratios[tail], ratios[-1 - tail]))


def tidy(value: float) -> float:
    """Four significant digits, which is more than any timing here deserves."""
    return float(f"{value:.4g}")
