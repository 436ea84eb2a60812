"""What actions hold while they run, such as processors or a database."""

import collections
import math
from collections.abc import Mapping
from typing import NamedTuple

_ROUNDING = 1e-9


class Resources:
    """There is no end to one that `totals` lacks. The queue's lock guards this."""

    def __init__(self, totals: Mapping[str, float]) -> None:
        self.totals = totals
        self.held = collections.defaultdict[str, float](float)


class Claim(NamedTuple):
    resources: Resources
    amounts: Mapping[str, float]

    def take(self) -> bool:
        """An action that asks for more than there is gets its turn when it would be alone."""
        held, totals = self.resources.held, self.resources.totals
        for name, amount in self.amounts.items():
            if held[name] > _ROUNDING < held[name] + amount - totals.get(name, math.inf):
                return False
        for name, amount in self.amounts.items():
            held[name] += amount
        return True

    def give_back(self) -> None:
        for name, amount in self.amounts.items():
            self.resources.held[name] -= amount
