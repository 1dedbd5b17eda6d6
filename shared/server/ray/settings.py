"""The environment variables that size a Ray deployment. All but NUM_CPUS have the names that ReLiK gives them."""

import math
import os
from dataclasses import dataclass
from typing import Self

from ...errors import ConfigError


@dataclass(frozen=True)
class Scale:
    least: int | None
    most: int | None
    cpus: float
    gpus: float

    @classmethod
    def from_environment(cls) -> Self:
        least, most = _count("MIN_REPLICAS"), _count("MAX_REPLICAS")
        if least and most and least > most:
            raise ConfigError(f"MIN_REPLICAS ({least}) is above MAX_REPLICAS ({most}); lower it")
        return cls(least, most, _amount("NUM_CPUS", 1), _amount("NUM_GPUS", 0))

    def replicas(self, workers: int) -> tuple[int, int]:
        """The fewest and the most, for a round that asks for `workers`."""
        least = self.least or min(workers, self.most or workers)
        return least, self.most or least


def _count(name: str) -> int | None:
    if not (value := os.environ.get(name, "").strip()):
        return None
    if not value.isdecimal() or int(value) < 1:
        raise ConfigError(f"{name} must be a whole number from 1 up, not {value!r}")
    return int(value)


def _amount(name: str, default: float) -> float:
    value = os.environ.get(name, "").strip()
    try:
        amount = float(value or default)
    except ValueError:
        amount = math.nan
    if not (0 <= amount <= 1 or (amount > 1 and amount.is_integer())):
        raise ConfigError(f"{name} must be a whole number, or a share from 0 to 1, not {value!r}")
    return amount
