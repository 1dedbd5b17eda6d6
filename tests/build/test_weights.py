"""A model's files hold its weights once, and are the same wherever they are built."""

import json
import os
import shutil
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch

from shared.archive.record import hash_files
from shared.export.requirements import spare_weights
from shared.models.model import PROBES_FILE, Model
from shared.models.spec import Hardware
from tests.support.checkpoints import SENTENCES, Reference
from tests.support.projects import CHECKOUT, add_round, ask, open_round

from .converting import convert

WIDE = {"hidden_size": 128, "intermediate_size": 1024, "max_position_embeddings": 66, "initializer_range": 0.0}
OWN_WIDTHS = {"bart": {"encoder_ffn_dim": 2048, "decoder_ffn_dim": 2048}, "gpt2": {"n_inner": 2048}}
OTHER_MACHINE = {
    "PYTHONHASHSEED": "7",
    "OMP_NUM_THREADS": "1",
    "ATEN_CPU_CAPABILITY": "default",
    "MKL_ENABLE_INSTRUCTIONS": "SSE4_2",
    "OPENBLAS_CORETYPE": "Nehalem",
}


def size(directory):
    return sum(file.stat().st_size for file in directory.rglob("*") if file.is_file())


@pytest.mark.parametrize(
    ("family", "engine", "precision", "keep_pretrained", "most"),
    [
        ("bert", "onnx", "fp32", False, 1.05),
        ("bert", "onnx", "fp32", True, 1.05),
        ("bert", "onnx", "int8", False, 1.3),
        ("bert", "onnx", "int8", True, 1.3),
        ("bert", "torchscript", "fp32", False, 1.05),
        ("roberta", "ctranslate2", "fp32", False, 1.05),
        ("mpnet", "onnx", "fp32", False, 1.05),
        ("mpnet", "onnx", "fp32", True, 1.05),
        ("bart", "onnx", "fp32", False, 1.05),
        ("gpt2", "onnx", "fp32", False, 1.05),
    ],
)
def test_one_copy_serves_the_engine_and_pytorch(checkpoint, tmp_path, family, engine, precision, keep_pretrained, most):
    source = checkpoint(family, **WIDE | OWN_WIDTHS.get(family, {}))
    spec = convert(source, tmp_path, engine, precision, keep_pretrained=keep_pretrained).spec

    assert size(tmp_path) <= most * size(source)
    Model(tmp_path, spec, Hardware(1)).replay_probes()
    eager, reference = (
        Model(tmp_path, replace(spec, engine="pretrained", precision="fp32"), Hardware(1)),
        Reference(source),
    )
    found = eager.run([eager.tokenizer.encode(SENTENCES[2])])
    np.testing.assert_allclose(found[0], reference.logits(SENTENCES[2]), atol=1e-4)
    loaded = Reference(tmp_path).model if keep_pretrained else eager.explainer._model
    torch.testing.assert_close(loaded.state_dict(), reference.model.state_dict(), rtol=0, atol=0)


def test_an_archive_with_two_copies_gives_the_same_replies(project, checkpoint, monkeypatch):
    """The first release stored them so."""
    once = open_round(add_round(project, "once/r1", checkpoint("bert")))
    monkeypatch.setattr("shared.build.conversion.store_once", lambda *_, **__: None)
    twice = open_round(add_round(project, "twice/r1", checkpoint("bert")))

    new, old = (ask(each, {"text": SENTENCES[2], "insight": True}) for each in (once, twice))
    np.testing.assert_allclose(new["importances"], old["importances"], atol=1e-4)
    assert [each.record.interface.explains for each in (once, twice)] == [True, True]
    assert [spare_weights(each.record) for each in (once, twice)] == [["remainder.safetensors"], ["model.safetensors"]]


def test_a_worker_without_captum_refuses_insights_and_still_predicts(project, checkpoint, monkeypatch):
    service = open_round(add_round(project, "t/r1", checkpoint("bert")))
    monkeypatch.setitem(sys.modules, "captum", None)
    assert "needs captum" in ask(service, {"text": "tea", "insight": True}, 422)["message"]
    assert ask(service, {"text": "tea"})["prob"] == pytest.approx(Reference(checkpoint("bert")).prob("tea"), abs=1e-5)


def test_another_process_path_and_instruction_set_build_the_same_bytes(checkpoint, tmp_path, capsys):
    cases = [
        (checkpoint("bert"), "onnx", "int8"),
        (checkpoint("mpnet"), "onnx", "int8"),
        (checkpoint("modernbert"), "onnx", "fp32"),
        (checkpoint("bert"), "torchscript", "fp32"),
        (checkpoint("roberta"), "onnx", "int8-checked"),
        (checkpoint("roberta"), "torchscript", "fp32"),
        (checkpoint("roberta"), "ctranslate2", "int8"),
        (checkpoint("bert", "token"), "pretrained", "fp32", "hidden"),  # it has no pooler
    ]
    elsewhere = []
    for number, (source, *settings) in enumerate(cases):
        convert(source, tmp_path / f"here/{number}", *settings, threads=2)
        copy = shutil.copytree(source, tmp_path / f"copies/{number}")
        elsewhere.insert(0, [str(copy), str(tmp_path / f"there/{number}"), *settings])
    code = f"from {__name__} import convert\nfor case in {json.dumps(elsewhere)}: convert(*case)"
    subprocess.run([sys.executable, "-c", code], cwd=CHECKOUT, env=os.environ | OTHER_MACHINE, check=True)

    here, there = (
        {name: value for name, value in hash_files(tmp_path / place).items() if not name.endswith(PROBES_FILE)}
        for place in ("here", "there")
    )
    assert here == there
    assert "calibrated in float32" not in capsys.readouterr().err
    traces = [os.fsencode(CHECKOUT), os.fsencode(Path(torch.__file__).parent), b"transformers_version"]
    assert not [name for name in here for trace in traces if trace in (tmp_path / "here" / name).read_bytes()]
