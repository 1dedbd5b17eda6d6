"""Metrics on their way from an archive's process to the frontend, as plain values."""

from collections import deque
from collections.abc import Mapping
from typing import TypeAlias

from ...service.metrics import Metric

Sample: TypeAlias = tuple[str, float, Mapping[str, str]]
"""A metric's name, the value, and the labels."""


class Samples:
    """Collects from several threads. The samples leave with the next response, so they cost no message."""

    def __init__(self) -> None:
        self._waiting: deque[Sample] = deque()

    def add(self, metric: Metric, value: float, labels: Mapping[str, str]) -> None:
        self._waiting.append((metric.name, value, labels))

    def take(self) -> list[Sample]:
        """One thread at a time may take."""
        return [self._waiting.popleft() for _ in range(len(self._waiting))]
