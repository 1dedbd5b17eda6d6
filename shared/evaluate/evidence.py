"""Whether a limit has enough to judge on."""

from typing import NamedTuple

from ..pipelines.metrics import counted

MOST_LOST = 0.05
"""Of the rows. Those that are lost are seldom like the rest, so more could hide a fall."""
FEWEST_ROWS = 30
"""In fewer, one row moves an accuracy by over three points."""


class Evidence(NamedTuple):
    rows: int
    judged: int
    lost: int
    """Could not be scored, or have a label that cannot be read. The rest have no label."""

    def shortage(self, fewest: int = FEWEST_ROWS) -> str | None:
        """Why there is too little. A small file may be judged whole, and a large one on the part that has labels."""
        if self.lost > MOST_LOST * (wanted := self.judged + self.lost):
            return f"{self.lost:,} of {counted(wanted, 'row')} could not be judged, and at most {MOST_LOST:.0%} may be"
        if self.judged < min(fewest, self.rows / 2):
            return f"a label is on only {self.judged:,} of {counted(self.rows, 'row')}"
        return None
