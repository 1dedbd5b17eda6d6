"""Version 1 of what users store, written out by hand. These must load in every later release."""

import json

from shared.archive.record import Record
from shared.keys import read_keys

RECORD = {
    "format": 1,
    "task": "sentiment",
    "round_id": 1,
    "mode": "sequence_classification",
    "digest": "0" * 64,
    "handler": "standard",
    "models": {
        ".": {
            "head": "sequence",
            "engine": "onnx",
            "precision": "fp32",
            "max_length": 512,
            "pad_id": 0,
            "uses_segments": False,
            "source": "someone/some-model",
            "revision": "1" * 40,
            "labels": ["negative", "positive"],
            "multi_label": False,
            "regression": False,
        }
    },
    "libraries": {"roundserve": "0.1.0"},
    "built_from": {"setup_config.json": "2" * 64},
    "files": {"model.onnx": "3" * 64},
}


def test_an_archives_record(tmp_path):
    (tmp_path / "roundserve.json").write_text(json.dumps(RECORD))
    (tmp_path / "setup_config.json").write_text(json.dumps({"labels": ["POSITIVE", "NEGATIVE"]}))
    record = Record.load(tmp_path)
    assert (record.name, record.models["."].labels) == ("sentiment/r1", ["negative", "positive"])
    assert (record.interface.labels, record.interface.function) == (["POSITIVE", "NEGATIVE"], "softmax")
    assert (record.interface.signs, record.interface.explains) == (True, False)


def test_a_secrets_file(tmp_path):
    keys = [{"secret": "old", "created_at": 1, "retired_at": 2}, {"secret": "new", "created_at": 2, "retired_at": None}]
    (tmp_path / "secrets.json").write_text(json.dumps({"format": 1, "keys": keys}))
    assert [(key.secret, key.retired_at) for key in read_keys(tmp_path / "secrets.json")] == [("old", 2), ("new", None)]
