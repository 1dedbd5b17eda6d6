"""What `verify --recompute` lets pass as rounding, and what it does not."""

import math

import pytest

from shared.build.differences import differences


def terms(**weights):
    return [{"index": ord(name), "value": value} for name, value in weights.items()]


@pytest.mark.parametrize(
    ("claimed", "true", "size"),
    [
        ({"prob": [1, 0]}, {"prob": [1.0, 0.0], "newer": 1}, 0),
        ({"score": 0.25}, {"score": 0.5}, 0.25),
        ({"score": 101.0}, {"score": 100.0}, 0.01),
        ([0.01] * 100, [-0.01] * 100, 0.2),
        (terms(a=1.0, b=0.001), terms(a=1.0), 0.001),
        (terms(a=0.6), terms(b=0.8), 1),
        (terms(a=1.0) * 2, terms(a=1.0), math.inf),
        ([terms(a=1.0)[0] | {"token": "tea"}], [terms(a=1.0)[0] | {"token": "a"}], math.inf),
        ({"start": 1001}, {"start": 1000}, math.inf),
        ({"truncated": 0}, {"truncated": False}, math.inf),
        ({"score": True}, {"score": 1.0}, math.inf),
        ({"window": {}}, {"window": {"start": 0}}, math.inf),
        ([0.5], [0.5, 0.0], math.inf),
    ],
)
def test_the_largest_difference(claimed, true, size):
    assert max(each.size for each in differences(claimed, true)) == pytest.approx(size)


def test_a_label_set_cannot_be_left_out():
    claimed = {"results": [[{"label": "a"}]]}
    true = {"results": [[{"label": "a", "label_set": ["a", "b"], "added_since": 1}]]}
    assert [each.describe(0.1) for each in differences(claimed, true)] == ['"results[0][0].label_set" differs']
