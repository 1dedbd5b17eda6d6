"""What a Ray replica is told of the shell that started the server. No cluster runs here."""

import re

from shared.tools.server.asgi.ray_settings import variables_for_replicas
from tests.support.projects import CHECKOUT


def test_every_variable_in_the_manual_of_entity_linking_is_passed_on_and_no_secret(monkeypatch):
    names = set(re.findall(r"`([A-Z]+_[A-Z_]+|DEVICE|PRECISION)`", (CHECKOUT / "docs/entity-linking.md").read_text()))
    for name in (*names, "ROUNDSERVE_SECRET"):
        monkeypatch.setenv(name, "set")
    assert "MENTION_DEVICE" in names
    assert variables_for_replicas().keys() - {"TORCH_NUM_THREADS"} == names
