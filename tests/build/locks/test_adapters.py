"""LoRA adapters, against peft's own unmerged model."""

import json
import shutil
import sys

import numpy as np
import peft
import pytest
import torch
import transformers

from shared.build.freshness import why_stale
from shared.build.rounds import build
from shared.errors import BuildError, MissingExtra, MissingInput
from shared.lifecycle.saved_model import SavedModel
from shared.project.lock import Lock
from tests.build.converting import load
from tests.pipelines.embedding.stacks import TEXTS, edit_json, embedding_round, reference, save_stack
from tests.support.checkpoints import SENTENCES, Reference
from tests.support.projects import add_round, ask, open_round

TEXT = SENTENCES[2]


def train(folder, base, labels=3, task_type="SEQ_CLS", more_tokens=(), **settings):
    """Save an adapter whose every weight has moved. Returns the logits of peft's model."""
    torch.manual_seed(1)
    tokenizer = transformers.AutoTokenizer.from_pretrained(base)
    names = {index: f"LABEL_{index}" for index in range(labels)}
    kind = transformers.AutoModelForSequenceClassification
    model = kind.from_pretrained(base, id2label=names, ignore_mismatched_sizes=True)
    if tokenizer.add_tokens(list(more_tokens)):
        model.resize_token_embeddings(len(tokenizer), mean_resizing=False)
        tokenizer.save_pretrained(folder)
    model = peft.get_peft_model(model, peft.LoraConfig(task_type=task_type, r=4, lora_alpha=12, **settings)).eval()
    with torch.no_grad():
        for parameter in (each for each in model.parameters() if each.requires_grad):
            parameter.add_(0.1 * torch.randn_like(parameter))
        model.save_pretrained(folder, save_embedding_layers=bool(more_tokens))
        return model(**tokenizer(TEXT, return_tensors="pt")).logits[0]


def merged_logits(folder):
    loaded = load(folder)
    with torch.no_grad():
        return loaded.model(**loaded.tokenizer(TEXT, return_tensors="pt")).logits[0]


def set_keys(folder, **keys):
    edit_json(folder / "adapter_config.json", lambda saved: saved | keys)


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize(
    ("family", "head", "settings"),
    [
        ("bert", "sequence", {"use_dora": True, "bias": "all", "labels": 12}),
        ("bert", "hidden", {"more_tokens": ["saved"], "target_modules": ["word_embeddings", "query"]}),
        ("roberta", "hidden", {"target_modules": ["dense"], "init_lora_weights": False, "use_rslora": True}),
        ("distilbert", "hidden", {"target_modules": ["q_lin"], "rank_pattern": {"layer.1.attention.q_lin": 2}}),
        ("gpt2", "hidden", {"labels": 1}),
        ("qwen3", "hidden", {"target_modules": "all-linear", "init_lora_weights": "pissa"}),
        ("bart", "hidden", {"modules_to_save": ["classification_head"]}),
    ],
)
def test_the_merged_model_is_pefts(checkpoint, tmp_path, family, head, settings):
    expected = train(tmp_path, checkpoint(family, head), **settings)
    np.testing.assert_allclose(merged_logits(tmp_path), expected, atol=1e-4)


def test_a_trainers_adapter_becomes_a_round_that_is_locked_to_its_base(project, run, model, checkpoint, publish):
    folder = project.root / "runs/adapted/checkpoint-5"
    expected = train(folder, model).softmax(-1).tolist()
    set_keys(folder, base_model_name_or_path="someone/base", revision="stable")
    commit = publish("someone/base", model, 1, "stable")
    run(project, "new-round", "t", "--model", "runs/adapted", "--labels", "a,b,c")
    round = project.round("t/r1")

    reply = ask(open_round(round), TEXT)
    assert (reply["labels"], reply["prob"]) == (["a", "b", "c"], pytest.approx(expected, abs=1e-5))
    lock = Lock.find(round.directory)
    assert lock.inputs["someone/base"].commit == commit
    assert "adapter_model.safetensors" in lock.inputs["./runs/adapted/checkpoint-5"].files

    publish("someone/base", checkpoint("bert", seed=1), 2, "stable")
    round.archive.unlink()
    build(round, locked=True)
    assert Lock.find(round.directory) == lock


def test_an_embedder_from_the_hub_goes_stale_with_its_local_base(project, checkpoint, tmp_path, publish):
    base = shutil.copytree(checkpoint("bert", "hidden"), project.root / "base")
    trained = reference(save_stack(tmp_path / "plain", base, "cls"))
    trained.add_adapter(peft.LoraConfig(task_type="FEATURE_EXTRACTION", init_lora_weights=False))
    trained.save(str(tmp_path / "adapted"), create_model_card=False)
    set_keys(tmp_path / "adapted", base_model_name_or_path="base")
    publish("someone/adapter", tmp_path / "adapted", 1)
    round = embedding_round(project, "someone/adapter")
    assert SavedModel.find("someone/adapter", round).modes == ["embedding"]

    found = ask(open_round(round), {"sentences": TEXTS})["sentence_embeddings"]
    np.testing.assert_allclose(found, trained.encode(TEXTS), atol=1e-4)
    shutil.copy(checkpoint("bert", "hidden", seed=1) / "model.safetensors", base)
    assert why_stale(round) == "base changed"


def train_sparse(folder, base, targets):
    """Save an adapter of a masked language model. Returns SPLADE's weights from peft's model."""
    reference = Reference(base, "masked")
    model = peft.get_peft_model(reference.model, peft.LoraConfig(target_modules=targets, init_lora_weights=False))
    model.eval().save_pretrained(folder, save_embedding_layers=False)
    return splade(reference)


def splade(reference):
    return reference.logits(TEXT).relu().log1p().max(dim=0).values


def sparse_weights(round, like):
    (terms,), found = ask(open_round(round), {"inputs": TEXT}), np.zeros(len(like))
    found[[each["index"] for each in terms]] = [each["value"] for each in terms]
    return found


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("targets", [["query", "dense"], ["query", "word_embeddings"]])
def test_a_sparse_models_head_comes_from_the_base_that_is_locked(project, checkpoint, publish, tmp_path, targets):
    expected = train_sparse(tmp_path / "adapter", checkpoint("bert", "masked"), targets)
    set_keys(tmp_path / "adapter", base_model_name_or_path="someone/base", revision="stable")
    publish("someone/base", checkpoint("bert", "masked"), 1, "stable")
    publish("someone/base", checkpoint("bert", "masked", seed=1), 2)
    round = add_round(project, "t/r1", tmp_path / "adapter", mode="sparse_embedding")
    np.testing.assert_allclose(sparse_weights(round, expected), expected, atol=1e-4)


def test_an_adapter_beside_whole_weights_is_not_applied_to_a_sparse_models_head(project, checkpoint, tmp_path):
    folder = shutil.copytree(checkpoint("bert", "masked"), tmp_path / "both")
    expected = splade(Reference(folder, "masked"))
    train_sparse(folder, checkpoint("bert", "masked"), ["dense"])
    round = add_round(project, "t/r1", folder, mode="sparse_embedding")
    np.testing.assert_allclose(sparse_weights(round, expected), expected, atol=1e-4)


def test_a_config_beside_the_adapter_names_its_labels_and_bin_weights_load(model, tmp_path):
    expected = train(folder := tmp_path / "adapter", model)
    torch.save(peft.load_peft_weights(str(folder)), folder / "adapter_model.bin")
    (folder / "adapter_model.safetensors").unlink()
    (folder / "config.json").write_text(json.dumps({"id2label": {0: "low", 1: "middle", 2: "high"}}))
    assert load(folder).labels == ["low", "middle", "high"]
    np.testing.assert_allclose(merged_logits(folder), expected, atol=1e-4)


def test_an_adapter_beside_whole_weights_is_not_applied(model, checkpoint, capsys):
    train(model, checkpoint("bert"), labels=2)
    np.testing.assert_allclose(merged_logits(model), Reference(checkpoint("bert")).logits(TEXT), atol=1e-5)
    assert "the adapter beside them is not applied" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("keys", "error", "message"),
    [
        ({"peft_type": "PREFIX_TUNING"}, BuildError, "of the kind PREFIX_TUNING"),
        ({"megatron_config": {"a": 1}}, BuildError, "needs code of its own"),
        ({"base_model_name_or_path": None}, BuildError, "names no base"),
        ({"base_model_name_or_path": "/trained/elsewhere"}, MissingInput, "lacks its base.* /trained/elsewhere"),
        ({"target_modules": ["query"]}, BuildError, "no place for, such as .*value"),
        ({"target_modules": ["query", "value", "key"]}, BuildError, "lacks weights .*key"),
        ({"r": 5}, BuildError, "cannot be merged .* size mismatch"),
    ],
)
def test_an_adapter_that_does_not_fit_is_refused_by_cause(project, model, tmp_path, keys, error, message):
    train(tmp_path / "adapter", model)
    set_keys(tmp_path / "adapter", **keys)
    with pytest.raises(error, match=message):
        build(add_round(project, "t/r1", tmp_path / "adapter"))


def test_a_head_that_neither_saved_is_refused(checkpoint, tmp_path):
    train(tmp_path, checkpoint("deberta-v2", "hidden"))
    with pytest.raises(BuildError, match=r"lacks pooler\.dense\.bias.* modules_to_save"):
        load(tmp_path)


def test_without_peft_the_error_has_the_command(model, tmp_path, monkeypatch):
    train(tmp_path / "adapter", model)
    monkeypatch.setitem(sys.modules, "peft", None)
    with pytest.raises(MissingExtra, match=r'pip install "\.\[lora\]"'):
        load(tmp_path / "adapter")
