"""The wire contract, run against every host. CONFORMANCE_HOSTS, a comma-separated list, chooses among them."""

import pytest

from tests.support.checkpoints import Reference
from tests.support.projects import empty_project

from .hosts import chosen_hosts, running
from .rounds import MAX_LENGTH, build_rounds

_HEADS = {"qa/r1": "span", "embed/r1": "hidden", "entities/r1": "token", "ner/r1": "token", "sparse/r1": "masked"}


@pytest.fixture(scope="package")
def built(tmp_path_factory, checkpoint):
    project = empty_project(tmp_path_factory.mktemp("conformance"))
    return project, build_rounds(project, checkpoint)


@pytest.fixture(scope="package")
def references(built):
    """Plain transformers on the checkpoint of each round."""
    found = {name: Reference(source, _HEADS.get(name, "sequence")) for name, source in built[1].items()}
    for reference in found.values():
        reference.tokenizer.model_max_length = MAX_LENGTH
    return found


@pytest.fixture(scope="package", params=[pytest.param(name, marks=pytest.mark.server) for name in chosen_hosts()])
def host(request, built):
    with running(request.param, built[0]) as started:
        yield started


@pytest.fixture
def site(host):
    with host.site() as found:
        yield found


@pytest.fixture
def routed_site(routed_host, site):
    return site


def _host_that_has(ability, host):
    if ability in host.cannot:
        pytest.skip(host.cannot[ability])
    return host


@pytest.fixture
def routed_host(host):
    """For a test about paths."""
    return _host_that_has("routes", host)


@pytest.fixture
def raw_host(host):
    """For a test about the bytes or the content type of a body."""
    return _host_that_has("bytes", host)


@pytest.fixture
def documented_host(host):
    """For a test about the OpenAPI document, or another route at the root."""
    return _host_that_has("document", host)
