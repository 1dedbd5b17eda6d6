"""A setup_config.json that was mangled on its way gets a message that names how."""

import json

import pytest

from shared.config import RoundConfig
from shared.errors import ConfigError
from shared.files import read_json_object
from tests.support.projects import add_round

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


@pytest.mark.parametrize(
    ("content", "cause"), [("9" * 5000, "thousands of digits"), ("[" * 100_000, "too deeply")], ids=["digits", "depth"]
)
def test_json_that_python_gives_up_on_is_refused_by_name(tmp_path, content, cause):
    (tmp_path / "a.json").write_text(content)
    with pytest.raises(ConfigError, match=cause):
        read_json_object(tmp_path / "a.json")


@pytest.mark.parametrize("name", ["a" * 300, "~nobody-at-all/model"], ids=["long", "home"])
def test_a_name_that_cannot_be_a_path_is_refused_by_name(project, name):
    with pytest.raises(ConfigError, match="cannot look for"):
        add_round(project, "t/r1", "any").locate(name)
