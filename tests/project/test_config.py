import json

import pytest
from hypothesis import given, settings, strategies as st

from shared.config import RoundConfig
from shared.errors import ConfigError
from shared.pipelines import mode_named
from shared.project.project import Project
from shared.schema import keys_of
from tests.support.projects import CHECKOUT
from tests.support.strategies import json_values

DYNABENCH = {
    "my_task_id": 5,
    "my_round_id": 2,
    "model_name": "roberta-base",
    "mode": "sequence_classification",
    "do_lower_case": "True",
    "num_labels": "2",
    "max_length": "512",
    "save_mode": "pretrained",
}


def read(values):
    config = RoundConfig.from_json(values)
    config.read_mode_keys(mode_named(config.mode).pipeline.settings_type)
    return config


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_dynabench_file_loads_as_it_is(tmp_path, encoding):
    (tmp_path / "config.json").write_text(json.dumps(DYNABENCH), encoding=encoding)
    config = RoundConfig.load(tmp_path / "config.json")
    assert (config["do_lower_case"], config["num_labels"], config.max_length) == (True, 2, 512)
    assert config.get("revision", "main") == "main"


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"max_lenght": 12}, "did you mean 'max_length'"),
        ({"lables": []}, "did you mean 'labels'"),
        ({"limits": {"text": 3}}, "unknown key 'limits.text'; did you mean 'texts'"),
        ({"save_mode": "onxx"}, "did you mean 'onnx'"),
        ({"mode": "sequence-classification"}, "did you mean 'sequence_classification'"),
        ({"mode": "base"}, "'mode' cannot be 'base'"),
        ({"do_lower_case": "maybe"}, "'do_lower_case' must be true or false"),
        ({"max_length": True}, "'max_length' must be a whole number"),
        ({"workers": 0}, "'workers' must be from 1"),
        ({"format": 2, "new_key": 1}, "upgrade roundserve"),
    ],
)
def test_a_mistake_is_named_with_its_fix(change, message):
    with pytest.raises(ConfigError, match=message):
        read(DYNABENCH | change)


def test_a_misspelt_required_key_is_not_reported_as_missing():
    with pytest.raises(ConfigError, match="unknown key 'modelname'; did you mean 'model_name'"):
        read({key.replace("model_name", "modelname"): value for key, value in DYNABENCH.items()})


@settings(derandomize=True, deadline=None, max_examples=300)
@given(st.sampled_from([*keys_of(RoundConfig), "labels"]), json_values)
def test_any_value_is_read_or_refused_by_its_key(key, value):
    try:
        assert key in read(DYNABENCH | {key: value})
    except ConfigError as error:
        assert key in str(error)


def test_every_starter_round_is_valid_and_each_task_has_an_id_of_its_own():
    ids = set()
    for round in Project(CHECKOUT).rounds():
        config = read(json.loads((round.directory / "setup_config.json").read_text()))
        assert config.my_round_id == round.number
        ids.add((round.task, config.my_task_id))
    assert len(ids) == len(dict(ids)) == len(set(dict(ids).values())) == 9
