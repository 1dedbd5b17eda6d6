"""Which round answers another server's route at the root."""

from types import SimpleNamespace

import pytest

from shared.errors import NotFound
from shared.server.asgi.catalog import Catalog
from shared.server.asgi.inference import Inference
from tests.support.projects import as_request


def classifier(task, *paths):
    record = SimpleNamespace(
        name=f"{task}/r1", mode="sequence_classification", interface=SimpleNamespace(schemas=paths)
    )
    return SimpleNamespace(task=task, version="r1", record=record)


def test_no_other_round_answers_for_a_named_one_that_lacks_the_route():
    catalog, new = Catalog(), classifier("new", "", "predict")
    catalog.add(new)
    catalog.add(classifier("old", ""))
    inference, call = Inference(catalog, None, None, None, 0), as_request({}, path="predict")
    assert inference._named_in(call, "another-servers-model") == (new, False)
    with pytest.raises(NotFound, match="build old/r1 --repack"):
        inference._named_in(call, "old")
