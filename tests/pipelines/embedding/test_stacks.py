"""Stacks of every shape, against sentence-transformers' own `encode`."""

import json
import shutil

import numpy as np
import pytest
import torch
from safetensors.torch import load_file
from sentence_transformers.sentence_transformer import modules

from shared.build.rounds import build
from shared.errors import BuildError
from shared.models.spec import Head
from tests.support.projects import CHECKOUT, ask, open_round

from .stacks import PROMPTS, TEXTS, WIDTH, edit_json, embedding_round, labse_layers, reference, save_stack


@pytest.fixture
def bert(checkpoint):
    return checkpoint("bert", "hidden")


def assert_matches(service, source, **options):
    reply = ask(service, {"sentences": TEXTS, **options})
    np.testing.assert_allclose(reply["sentence_embeddings"], reference(source).encode(TEXTS, **options), atol=1e-4)
    return reply


@pytest.mark.parametrize(("family", "include_prompt"), [("bert", True), ("bert", False), ("roberta", False)])
def test_every_pooling_mode_with_and_without_a_prompt(project, checkpoint, tmp_path, family, include_prompt):
    modes = modules.Pooling.POOLING_MODES[::-1]
    source = save_stack(tmp_path / "s", checkpoint(family, "hidden"), modes, (), include_prompt, prompts=PROMPTS)
    service = open_round(embedding_round(project, source))

    reply = assert_matches(service, source)
    assert_matches(service, source, prompt_name="query")

    assert reply["truncated"] == [False] * (len(TEXTS) - 1) + [True], "300 tokens are past the stack's 256"


@pytest.mark.parametrize("engine", ["onnx", "ctranslate2", "torchscript", "pretrained"])
def test_a_labse_shaped_stack(project, bert, tmp_path, engine):
    source = save_stack(tmp_path / "s", bert, "cls", labse_layers())
    service = open_round(embedding_round(project, source, save_mode=engine))
    assert_matches(service, source)
    assert service.record.models["."].head is Head.FIRST_HIDDEN


@pytest.mark.parametrize(("engine", "least"), [("onnx", 0.995), ("ctranslate2", 0.95)])
def test_int8_stays_close(project, bert, tmp_path, engine, least):
    source = save_stack(tmp_path / "s", bert, "cls", labse_layers())
    service = open_round(embedding_round(project, source, save_mode=engine, precision="int8", min_agreement=least))
    found = np.array(ask(service, {"sentences": TEXTS})["sentence_embeddings"])
    assert (found * reference(source).encode(TEXTS)).sum(axis=1).min() > least


def test_every_kind_of_layer_and_the_saved_defaults(project, bert, tmp_path):
    torch.manual_seed(0)
    norm = modules.LayerNorm(24)
    for parameter in norm.parameters():
        torch.nn.init.normal_(parameter)
    after = [
        modules.Dense(WIDTH, WIDTH, activation_function=torch.nn.GELU(), use_residual=True),
        modules.Dropout(0.5),
        modules.Dense(WIDTH, 24, bias=False, activation_function=torch.nn.SiLU(), use_residual=True),
        modules.Normalize(),
        norm,
        *(modules.Dense(24, 24, activation_function=each) for each in (torch.nn.ReLU(), torch.nn.Sigmoid(), None)),
    ]
    saved = {"prompts": PROMPTS, "default_prompt_name": "document", "truncate_dim": 20}
    source = save_stack(tmp_path / "s", bert, "cls", after, include_prompt=False, **saved)
    assert_matches(open_round(embedding_round(project, source)), source)


def test_the_layout_of_the_first_releases(project, checkpoint, tmp_path):
    source = tmp_path / "s"
    shutil.copytree(checkpoint("roberta", "hidden"), source / "0_Transformer")
    (source / "1_Pooling").mkdir()
    (source / "2_Dense").mkdir()
    kinds = enumerate(["Transformer", "Pooling", "Dense", "Normalize"])
    files = {
        "modules.json": [
            {"idx": at, "name": str(at), "path": f"{at}_{kind}", "type": f"sentence_transformers.models.{kind}"}
            for at, kind in kinds
        ],
        "0_Transformer/sentence_roberta_config.json": {"max_seq_length": 20, "do_lower_case": True},
        "1_Pooling/config.json": {
            "word_embedding_dimension": WIDTH,
            "pooling_mode_mean_tokens": True,
            "pooling_mode_cls_token": False,
            "pooling_mode_max_tokens": True,
        },
    }
    for name, value in files.items():
        (source / name).write_text(json.dumps(value))
    modules.Dense(2 * WIDTH, 8).save(str(source / "2_Dense"))
    torch.save(load_file(source / "2_Dense/model.safetensors"), source / "2_Dense/pytorch_model.bin")
    (source / "2_Dense/model.safetensors").unlink()

    assert_matches(open_round(embedding_round(project, source)), source)


def test_a_stated_length_that_counts_robertas_padding_rows_is_cut_to_what_fits(project, checkpoint, tmp_path):
    source = save_stack(tmp_path / "s", checkpoint("roberta", "hidden"))
    edit_json(source / "sentence_bert_config.json", lambda saved: saved | {"max_seq_length": 514})
    assert open_round(embedding_round(project, source)).record.models["."].max_length == 512


def test_a_plain_encoder_is_mean_pooled_and_normalised_and_takes_the_rounds_settings(project, bert):
    service = open_round(embedding_round(project, bert, max_length=16, prompts=PROMPTS, default_prompt_name="query"))
    model = reference(bert)
    model.max_seq_length = 16
    expected = model.encode(TEXTS, prompt=PROMPTS["query"], normalize_embeddings=True)
    np.testing.assert_allclose(ask(service, {"sentences": TEXTS})["sentence_embeddings"], expected, atol=1e-4)


def with_module(name):
    return lambda listed: [*listed, {"path": "9_Other", "type": name}]


@pytest.mark.parametrize(
    ("file", "change", "named"),
    [
        ("modules.json", with_module("sentence_transformers.models.LSTM"), "the module LSTM"),
        ("modules.json", with_module("custom.Dense"), "the module custom.Dense"),
        ("modules.json", lambda listed: listed[:1], "its stack is Transformer;"),
        ("modules.json", lambda _: {"a": 1}, "modules.json must be"),
        ("1_Pooling/config.json", lambda saved: saved | {"pooling_mode": "median"}, "median"),
        ("2_Dense/config.json", lambda saved: saved | {"activation_function": "torch.nn.Mish"}, "Mish"),
        ("2_Dense/config.json", lambda saved: saved | {"module_input_name": "token_embeddings"}, "module_input_name"),
        ("sentence_bert_config.json", lambda saved: saved | {"transformer_task": "fill-mask"}, "fill-mask"),
        ("config_sentence_transformers.json", lambda saved: saved | {"default_prompt_name": "qery"}, "'query'"),
        ("1_Pooling/config.json", lambda saved: saved | {"pooling_mode": ["cls", "max"]}, "do not fit together"),
    ],
)
def test_what_cannot_be_reproduced_is_refused_by_name(project, bert, tmp_path, file, change, named):
    source = save_stack(tmp_path / "s", bert, "cls", labse_layers())
    edit_json(source / file, change)
    round = embedding_round(project, source)
    with pytest.raises(BuildError, match=named):
        build(round)
    assert not round.archive.exists()


@pytest.mark.checkpoint
def test_the_starter_round_matches_minilm(project):
    shutil.copytree(CHECKOUT / "tasks/embed", project.root / "tasks/embed")
    service = open_round(project.round("embed/r1"))
    assert assert_matches(service, service.config.model_name)["truncated"][-1]
    assert service.record.models["."].max_length == 256
