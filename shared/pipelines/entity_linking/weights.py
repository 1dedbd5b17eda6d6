"""What each piece of `evidence` adds to a candidate's log-odds. An archive holds the weights that it was built with."""

from collections.abc import Mapping
from pathlib import Path

from ... import schema
from ...files import read_json_object, write_json

_FILE, _FORMAT = "weights.json", 1

FITTED = {
    "a person in a person's role": 0.61,
    "a person in a thing's role": -2.93,
    "a thing in a person's role": -2.75,
    "adjective": -1.42,
    "adjective as country": 0.92,
    "adjective as organization": 0.14,
    "adjective as other": 0.06,
    "adjective as person": -0.72,
    "adjective as place": 0.65,
    "adjective as team": -0.14,
    "adjective as work": -0.33,
    "bias": -1.52,
    "fame": 0.62,
    "fame among rivals": -0.0,
    "match alias": -0.55,
    "match derived": -0.9,
    "match part": -2.35,
    "match short_title": -0.88,
    "match shortened": 0.93,
    "match spelling": -3.17,
    "match title": 0.9,
    "namesakes": -0.89,
    "not the full name": -1.45,
    "one name of a person": -1.16,
    "organization as country": -0.5,
    "organization as organization": 0.46,
    "organization as other": -0.74,
    "organization as person": -0.25,
    "organization as place": -0.99,
    "organization as team": 1.11,
    "organization as work": -1.61,
    "outmatched": 0.14,
    "person as country": -2.02,
    "person as organization": 0.09,
    "person as other": -0.05,
    "person as person": -0.49,
    "person as place": -1.48,
    "person as team": 0.0,
    "person as work": -0.08,
    "place as country": 0.8,
    "place as organization": -0.33,
    "place as other": 0.13,
    "place as person": -0.5,
    "place as place": 1.11,
    "place as team": -0.06,
    "place as work": -0.73,
    "reader": 2.65,
    "similarity": 3.5,
    "topic": 1.29,
}
"""By ``python -m benchmarks.fit_links``, for the starter's models. docs/entity-linking.md says on what."""

UNFITTED = {
    "bias": -0.5,
    "match spelling": -2.5,
    "match part": -3.0,
    "match alias": -0.5,
    "match shortened": 1.0,
    "match title": 0.5,
    "adjective": -2.0,
    "reader": 3.0,
    "similarity": 3.0,
    "fame": 0.5,
}
"""For an archive that holds no weights, whose answers a repack must keep."""


def save_weights(directory: Path) -> None:
    write_json(directory / _FILE, {"format": _FORMAT, "weights": FITTED})


def load_weights(directory: Path) -> Mapping[str, float] | None:
    if not (directory / _FILE).is_file():
        return None
    stored = read_json_object(directory / _FILE)
    schema.check_format(stored, _FORMAT)
    return dict(stored["weights"])
