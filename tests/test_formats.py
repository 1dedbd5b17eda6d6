"""Version 1 of what users store, written out by hand. These must load in every later release."""

import inspect
import json
from dataclasses import fields

from shared import errors
from shared.archive import Record
from shared.keys import read_keys
from shared.pipelines.base import Route
from shared.service import Request, Response, Service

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
ERRORS = """ArchiveError BadRequest BuildError ConfigError DownloadError InternalError InvalidField MethodNotAllowed
MissingExtra NotFound Overloaded RequestError RoundserveError ServerError TooLarge VerificationError"""


def test_an_archives_record(tmp_path):
    (tmp_path / "roundserve.json").write_text(json.dumps(RECORD))
    record = Record.load(tmp_path)
    assert (record.name, record.models["."].labels) == ("sentiment/r1", ["negative", "positive"])


def test_a_secrets_file(tmp_path):
    keys = [{"secret": "old", "created_at": 1, "retired_at": 2}, {"secret": "new", "created_at": 2, "retired_at": None}]
    (tmp_path / "secrets.json").write_text(json.dumps({"format": 1, "keys": keys}))
    assert [(key.secret, key.retired_at) for key in read_keys(tmp_path / "secrets.json")] == [("old", 2), ("new", None)]


def test_the_names_through_which_a_newer_host_runs_an_archives_code():
    """`hosts.local.open_service` hands today's errors and requests to the code of an archive of any age."""
    assert set(ERRORS.split()) <= set(vars(errors))
    for kind, names in {
        Request: "body content_type route",
        Route: "explain path",
        Response: "status body headers",
    }.items():
        assert set(names.split()) <= {field.name for field in fields(kind)}
    assert {"directory", "device", "workers", "sink"} <= set(inspect.signature(Service).parameters)
