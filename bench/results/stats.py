"""Medians with confidence intervals, and whether samples taken by turns show a real difference.

A machine's speed drifts, so two designs are compared round by round. Intervals are Student's, about
a trimmed mean: with three samples a bootstrap gives their range, which misses one time in four.
"""

import math
import statistics
from collections.abc import Sequence

from spawnfs.bench.results.record import Estimate

FEWEST_SAMPLES = 3
LEVEL = 0.05
"""Two designs that differ by less than this are level."""

_SHOWN = 0.95
# The lab looks after every round and stops once it is sure, so each look must ask for far more.
_SURE = 0.999
# Two homes of one design can differ by this much for a whole run, however many samples are taken.
_LEAST_LEAD = 1.02
_FEWEST_FOR_LEVEL = 5


def median(samples: Sequence[float], confidence: float = _SHOWN) -> Estimate:
    value = statistics.median(samples)
    if len(samples) < FEWEST_SAMPLES:
        return Estimate(value)
    centre, variance, freedom = _trimmed_mean(samples)
    margin = _student(confidence, freedom) * math.sqrt(variance)
    return Estimate(value, (min(value, centre - margin), max(value, centre + margin)))


def _trimmed_mean(samples: Sequence[float]) -> tuple[float, float, int]:
    """With up to a fifth cut from each end. Also its variance by Yuen, and degrees of freedom."""
    count = len(samples)
    cut = (count - FEWEST_SAMPLES) // 5
    kept = sorted(samples)[cut : count - cut]
    spread = statistics.variance([kept[0]] * cut + kept + [kept[-1]] * cut)
    freedom = len(kept) - 1
    return statistics.fmean(kept), spread * (count - 1) / (len(kept) * freedom), freedom


def unpaired_ratio(above: Sequence[float], below: Sequence[float]) -> Estimate:
    """The ratio of the medians of two runs' samples. The shorter run sets the interval's width."""
    value = statistics.median(above) / statistics.median(below)
    if min(len(above), len(below)) < FEWEST_SAMPLES:
        return Estimate(value)
    logs = (_trimmed_mean([math.log(each) for each in run]) for run in (above, below))
    centres, variances, freedoms = zip(*logs, strict=True)
    centre = math.exp(centres[0] - centres[1])
    factor = math.exp(_student(_SHOWN, min(freedoms)) * math.sqrt(sum(variances)))
    return Estimate(value, (min(value, centre / factor), max(value, centre * factor)))


def by_round(above: Sequence[float], below: Sequence[float]) -> list[float]:
    """Each round's ratio, over the rounds that both took part in."""
    return [ours / theirs for ours, theirs in zip(above, below, strict=False)]


def ratio(above: Sequence[float], below: Sequence[float], confidence: float = _SHOWN) -> Estimate:
    """The median of each round's ratio."""
    ratios = by_round(above, below)
    ends = median([math.log(each) for each in ratios], confidence).interval
    value = statistics.median(ratios)
    return Estimate(value, ends and (math.exp(ends[0]), max(value, math.exp(ends[1]))))


def is_tie(ratio: Estimate) -> bool:
    return ratio.interval is not None and ratio.interval[0] <= 1 <= ratio.interval[1]


def typical(samples: Sequence[float]) -> Estimate:
    """The median of positive figures, with an interval that stays above zero."""
    return ratio(samples, [1.0] * len(samples))


def is_slower(first: Sequence[float], second: Sequence[float]) -> bool:
    """Beyond reasonable doubt."""
    ends = ratio(first, second, _SURE).interval
    return ends is not None and ends[0] > _LEAST_LEAD


def are_level(first: Sequence[float], second: Sequence[float]) -> bool:
    ends = ratio(first, second).interval
    enough = min(len(first), len(second)) >= _FEWEST_FOR_LEVEL
    return enough and ends is not None and ends[0] >= 1 / (1 + LEVEL) and ends[1] <= 1 + LEVEL


def _student(confidence: float, freedom: int) -> float:
    """The two-sided quantile, by Peizer and Pratt's approximation. It errs on the wide side."""
    normal = statistics.NormalDist().inv_cdf((1 + confidence) / 2)
    shrunk = normal**2 * (freedom - 5 / 6) / (freedom - 2 / 3 + 0.1 / freedom) ** 2
    return math.sqrt(freedom * math.expm1(shrunk))


def tidy(value: float) -> float:
    """Four significant digits, which is more than any timing here deserves."""
    return float(f"{value:.4g}")
