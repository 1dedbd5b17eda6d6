"""A setup_config.json that was mangled on its way gets a message that names how."""

import json

import pytest

from shared.config import RoundConfig
from shared.errors import ConfigError

CONFIG = json.dumps({"my_task_id": 3, "my_round_id": 1, "model_name": "m", "mode": "nli"})


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("\n", "is empty"),
        (f"```json\n{CONFIG}\n```", "code fence"),
        (CONFIG.replace('"nli"', "null"), "'mode' must be text, not null"),
        (CONFIG.replace("}", ",}"), "no trailing commas"),
    ],
)
def test_the_cause_is_named(tmp_path, content, message):
    (tmp_path / "setup_config.json").write_text(content)
    with pytest.raises(ConfigError, match=message):
        RoundConfig.load(tmp_path / "setup_config.json")
