"""The texts that a build checks a model on: the round's ``sample_file``, or a few made-up ones."""

import json
from itertools import islice
from pathlib import Path

from ...errors import BuildError

_BUILT_IN = Path(__file__).with_name("samples.jsonl")
_MOST = 2000
_SINGLES = ("text", "hypothesis", "statement", "sentence", "sentence1")
_PAIRS = (
    ("text", "text_pair"),
    ("premise", "hypothesis"),
    ("context", "hypothesis"),
    ("question", "context"),
)


def read_samples(path: Path | None, *, pairs: bool) -> list[list[str]]:
    """Each sample is one text or a pair."""
    path = path or _BUILT_IN
    shapes = _PAIRS if pairs else [(name,) for name in _SINGLES]
    samples = []
    with path.open(encoding="utf-8-sig") as lines:
        for number, line in enumerate(islice(filter(str.strip, lines), _MOST), 1):
            try:
                row = json.loads(line)
                samples.append(next([row[name] for name in shape] for shape in shapes if set(shape) <= set(row)))
            except (ValueError, TypeError, StopIteration):
                raise BuildError(f"{path} row {number} must be a JSON object with one of {shapes}") from None
    if not samples:
        raise BuildError(f"{path} holds no samples")
    return samples
