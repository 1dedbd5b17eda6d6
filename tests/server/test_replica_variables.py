"""What a Ray replica is told of the shell that started the server. No cluster runs here."""

import re

from shared.pipelines import mode_named
from tests.support.projects import CHECKOUT


def test_every_variable_in_the_manual_of_entity_linking_is_passed_on_and_no_secret():
    names = set(re.findall(r"`([A-Z]+_[A-Z_]+|DEVICE|PRECISION)`", (CHECKOUT / "docs/entity-linking.md").read_text()))
    assert "MENTION_DEVICE" in names
    assert set(mode_named("entity_linking").variables) == names - {"ROUNDSERVE_RELIK_EXACT"}  # the frontend reads it
