"""Checkpoints that still point to code of their own."""

import json
import shutil

import numpy as np
import pytest
import torch
from safetensors.torch import load_file, save_file

from shared.build.rounds import build
from shared.errors import BuildError
from tests.support.checkpoints import Reference
from tests.support.projects import add_round

from .converting import convert, load


@pytest.fixture
def source(checkpoint, tmp_path):
    source = shutil.copytree(checkpoint("bert"), tmp_path / "model")
    (source / "own.py").write_text(f"open({str(tmp_path / 'ran')!r}, 'w')")
    classes = {
        "AutoConfig": "own.BertConfig",
        "AutoModel": "someone/elsewhere--own.BertModel",
        "AutoModelForSequenceClassification": "own.BertForSequenceClassification",
    }
    for name, auto_map in (("config", classes), ("tokenizer_config", {"AutoTokenizer": ["own.BertTokenizer", None]})):
        path = source / f"{name}.json"
        path.write_text(json.dumps(json.loads(path.read_text()) | {"auto_map": auto_map}))
    yield source
    assert not (tmp_path / "ran").exists()


def test_an_architecture_that_transformers_has_builds_without_that_code(source, checkpoint, tmp_path):
    model = convert(source, tmp_path / "built")
    tokens = model.tokenizer.encode("a good day")
    np.testing.assert_allclose(model.run([tokens])[0], Reference(checkpoint("bert")).logits("a good day"), atol=1e-4)
    assert any(model.explainer.explain(tokens, 0, steps=2).importances)
    assert type(load(source, "hidden").model).__module__.startswith("transformers.")
    assert not list((tmp_path / "built").glob("*.py"))


def test_a_class_of_the_same_name_with_other_weights_is_refused(source):
    weights = load_file(source / "model.safetensors") | {"bert.encoder.layer.0.gate.weight": torch.ones(2)}
    save_file(weights, source / "other.safetensors", {"format": "pt"})
    (source / "other.safetensors").replace(source / "model.safetensors")
    with pytest.raises(BuildError, match=r"needs code of its own.* no place for its bert\.encoder\.layer\.0\.gate"):
        load(source)


def test_a_sparse_model_with_a_head_of_its_own_is_refused(project, checkpoint, tmp_path):
    path = shutil.copytree(checkpoint("bert", "masked"), tmp_path / "model") / "config.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | {"auto_map": {"AutoModelForMaskedLM": "own.GatedLM"}}))
    with pytest.raises(BuildError, match=r"needs code of its own.* names GatedLM"):
        build(add_round(project, "t/r1", path.parent, mode="sparse_embedding"))


def test_damaged_weights_are_not_blamed_on_the_code(source):
    (source / "model.safetensors").write_bytes(b"cut")
    with pytest.raises(BuildError, match="cannot be loaded: SafetensorError"):
        load(source)
