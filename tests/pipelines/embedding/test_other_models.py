"""T5, decoders and static tables as embedders, against sentence-transformers' own `encode`."""

import json

import numpy as np
import pytest
import torch
from safetensors.torch import save_file
from sentence_transformers import SentenceTransformer
from sentence_transformers.sentence_transformer import modules

from shared.build.rounds import build
from shared.errors import BuildError
from shared.lifecycle.saved_model import SavedModel
from tests.support.checkpoints import make_tokenizer
from tests.support.projects import add_round, ask, open_round

from .stacks import PROMPTS, TEXTS, WIDTH, embedding_round, labse_layers, reference, save_stack

LONG = "the pebble is blue " * 200 + "tea time " * 200


def assert_matches(service, expected, texts=TEXTS, **options):
    found = ask(service, {"sentences": texts, **options})["sentence_embeddings"]
    np.testing.assert_allclose(found, expected.encode(texts, **options), atol=1e-4)


@pytest.mark.parametrize(
    ("family", "pooling", "engine"),
    [("t5", "mean", "onnx"), ("qwen3", ["lasttoken", "weightedmean"], "onnx"), ("bart", "mean", "pretrained")],
)
def test_stacks_around_other_models(project, checkpoint, tmp_path, family, pooling, engine):
    after = labse_layers() if family == "t5" else [modules.Normalize()]
    source = save_stack(tmp_path / "s", checkpoint(family, "hidden"), pooling, after, False, 64, prompts=PROMPTS)
    service = open_round(embedding_round(project, source, save_mode=engine))
    assert_matches(service, reference(source))
    assert_matches(service, reference(source), TEXTS[:4], prompt_name="query")


def table(rows):
    return torch.randn(rows, WIDTH, generator=torch.Generator().manual_seed(0))


def save_static(folder, **options):
    tokenizer = make_tokenizer("bert")
    stack = [modules.StaticEmbedding(tokenizer, table(len(tokenizer))), *labse_layers(8)]
    SentenceTransformer(modules=stack, device="cpu", prompts=PROMPTS).save(
        str(folder), create_model_card=False, **options
    )
    return folder


def save_model2vec(folder, rows=10):
    """With rows that tokens share, a weight for each token, and no modules.json."""
    folder.mkdir()
    tokenizer = make_tokenizer("xlm-roberta").backend_tokenizer
    tokenizer.enable_truncation(40)
    tokenizer.save(str(folder / "tokenizer.json"))
    numbers = torch.arange(tokenizer.get_vocab_size())
    tensors = {"embeddings": table(rows).half(), "mapping": numbers % 10, "weights": 1 / (1 + numbers.double() % 7)}
    save_file(tensors, folder / "model.safetensors")
    (folder / "config.json").write_text(json.dumps({"model_type": "model2vec", "normalize": True}))
    return folder


@pytest.mark.parametrize("is_old", [False, True])
def test_a_static_embedder_reads_whole_texts(project, tmp_path, is_old):
    source = save_static(tmp_path / "s", safe_serialization=not is_old)
    if is_old:
        listed = json.loads((source / "modules.json").read_text())
        inner, outer = source / "0_StaticEmbedding", source / listed[0]["path"]
        inner.mkdir(exist_ok=True)
        for name in ("pytorch_model.bin", "tokenizer.json"):
            (outer / name).replace(inner / name)
        (source / "modules.json").write_text(json.dumps([listed[0] | {"path": inner.name}, *listed[1:]]))
    round = embedding_round(project, source)
    assert SavedModel.find(str(source), round).modes == ["embedding"]
    service = open_round(round)
    assert_matches(service, reference(source), [*TEXTS, LONG])
    assert_matches(service, reference(source), prompt_name="query")


def test_a_model2vec_folder(project, tmp_path):
    source = save_model2vec(tmp_path / "s")
    expected = SentenceTransformer(
        modules=[modules.StaticEmbedding.load(str(source)), modules.Normalize()], device="cpu"
    )
    assert_matches(open_round(embedding_round(project, source)), expected, [*TEXTS, LONG])


@pytest.mark.parametrize(
    ("rows", "keys", "message"),
    [
        (10, {"precision": "int8"}, "static embedder, with no matrix product"),
        (10, {"save_mode": "pretrained"}, "static embedder, with no matrix product"),
        (10, {"mode": "nli"}, "static embedder, which has no head"),
        (9, {}, "do not fit its table"),
    ],
)
def test_what_a_table_cannot_do_is_refused_by_cause(project, tmp_path, rows, keys, message):
    round = add_round(project, "t/r1", save_model2vec(tmp_path / "s", rows), **{"mode": "embedding"} | keys)
    with pytest.raises(BuildError, match=message):
        build(round)
