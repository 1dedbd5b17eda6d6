"""Insights on a Hugging Face endpoint, whose image has transformers 4.51."""

import json
import os
import subprocess
import sys

import pytest

from shared.export.folder import PLATFORMS, export
from shared.hosts.huggingface import EndpointHandler
from tests.support.checkpoints import save_checkpoint
from tests.support.projects import add_round

OF_THE_IMAGE = ("transformers==4.51.3", "tokenizers==0.21.4", "huggingface-hub==0.36.2")
BODY = {"inputs": {"hypothesis": "A dull plot, saved by a wonderful cast", "insight": True, "steps": 8}}
ROPE = {"rope_type": "linear", "factor": 2.0, "rope_theta": 1e6}
ROUNDS = {
    "bert": ({}, {}),
    "t5": ({}, {"save_mode": "pretrained"}),  # there, its encoder and its decoder share one module
    "qwen3": ({"rope_parameters": ROPE}, {}),  # there, these settings have other names
}
PROGRAM = """
import json, sys, transformers
from handler import EndpointHandler
from shared.models.engines import transformers4

def ask(folder):
    try:
        return EndpointHandler(folder)(json.loads(sys.argv[1]))
    except Exception as error:
        return repr(error)

replies = list(map(ask, sys.argv[2:]))
transformers4.renamed_settings = lambda _: {}
print(json.dumps([transformers.__version__, *replies, ask(sys.argv[-1])]))
"""


def test_they_are_those_of_todays_transformers_or_are_refused(project, tmp_path):
    site, folders = tmp_path / "site", [tmp_path / family for family in ROUNDS]
    pip = [sys.executable, "-m", "pip", "install", "--quiet", "--no-compile", "--no-deps", "--target", site]
    with subprocess.Popen([*pip, *OF_THE_IMAGE, "requests", "urllib3", "charset-normalizer"]) as installing:
        for folder, (family, (config, keys)) in zip(folders, ROUNDS.items(), strict=True):
            model = save_checkpoint(tmp_path / "models" / family, family, **config)
            round = add_round(project, f"{family}/r1", model, max_length=32, **keys)
            export(round, PLATFORMS["huggingface"], folder, insights=True)
    assert installing.returncode == 0

    command = [sys.executable, "-c", PROGRAM, json.dumps(BODY), *folders]
    printed = subprocess.check_output(command, cwd=folders[0], env=os.environ | {"PYTHONPATH": str(site)})
    version, *replies, misread = json.loads(printed)

    assert version == "4.51.3"
    for folder, reply in zip(folders, replies, strict=True):
        assert isinstance(reply, dict), reply
        assert reply["importances"] == pytest.approx(EndpointHandler(str(folder))(BODY)["importances"], abs=1e-4)
    assert '"code":422' in misread
    assert "needs transformers 5" in misread
