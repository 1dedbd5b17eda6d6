"""Rounds built from graphs that torch exported, against the checkpoints that they came from."""

import json
import shutil
import warnings

import numpy as np
import onnx
import pytest
import torch
from onnxruntime.quantization import quantize_dynamic

from shared.build.builder import Builder
from shared.build.freshness import why_stale
from shared.build.rounds import build
from shared.errors import BuildError
from shared.models.spec import Head
from tests.support.checkpoints import SENTENCES, Reference
from tests.support.projects import add_round, ask, ask_all, open_round

OUTPUTS = {
    "sequence": ["logits"],
    "token": ["logits"],
    "span": ["start_logits", "end_logits"],
    "hidden": ["pooler_output", "last_hidden_state"],
}
TEXTS = [*SENTENCES, "pebble " * 900]


class Exported(torch.nn.Module):
    def __init__(self, model, inputs, outputs):
        super().__init__()
        self.model, self.inputs, self.outputs = model, inputs, outputs

    def forward(self, *values):
        result = self.model(**dict(zip(self.inputs, values, strict=True)))
        return tuple(result[name] for name in self.outputs)


def export(source, folder, head="sequence", dynamic=True):
    """A folder as Optimum leaves it: model.onnx at an old opset, the tokenizer and config.json."""
    reference = Reference(source, head)
    reference.model.set_attn_implementation("eager")
    example = reference.tokenizer(SENTENCES[2:4], padding=True, return_tensors="pt")
    shutil.copytree(source, folder, ignore=shutil.ignore_patterns("*.safetensors"))
    with warnings.catch_warnings(action="ignore"):
        torch.onnx.export(
            Exported(reference.model, list(example), OUTPUTS[head]).eval(),
            tuple(example.values()),
            folder / "model.onnx",
            input_names=list(example),
            output_names=OUTPUTS[head],
            dynamic_axes={name: {0: "texts", 1: "tokens"} for name in example} if dynamic else None,
            opset_version=14,
            dynamo=False,
        )
    return folder


@pytest.fixture(scope="module")
def exported(tmp_path_factory, checkpoint):
    folders = {}

    def get(family="bert", head="sequence"):
        if (family, head) not in folders:
            folders[family, head] = export(checkpoint(family, head), tmp_path_factory.mktemp("onnx") / "m", head)
        return folders[family, head]

    return get


@pytest.fixture
def folder(project, exported):
    """A copy that a test may change, which rounds name as "m"."""
    return shutil.copytree(exported(), project.root / "m")


def probabilities(service):
    return np.array([reply["prob"] for _, reply in ask_all(service, [{"text": text} for text in TEXTS])])


def expected(source):
    reference = Reference(source)
    return np.array([reference.prob(text) for text in TEXTS])


@pytest.mark.parametrize("family", ["bert", "roberta"])
def test_a_folder_predicts_as_its_checkpoint_and_explains_without_gradients(project, checkpoint, exported, family):
    service = open_round(add_round(project, "t/r1", exported(family)))
    reference = Reference(checkpoint(family, "sequence"))

    np.testing.assert_allclose(probabilities(service), expected(checkpoint(family, "sequence")), atol=1e-5)
    (row,) = ask(service, {"inputs": {"text": TEXTS[0], "text_pair": TEXTS[1]}})
    assert {each["label"]: each["score"] for each in row} == pytest.approx(
        dict(zip(["negative", "positive"], reference.prob(*TEXTS[:2]), strict=True)), abs=1e-5
    )
    assert "needs PyTorch weights" in ask(service, {"text": "tea", "insight": True}, 422)["message"]
    assert service.record.interface.insight_methods == ["occlusion"]
    spans = ask(service, {"text": "good tea", "insight": True, "method": "occlusion"})["spans"]
    assert [(span["text"], span["importance"] != 0) for span in spans] == [("good", True), ("tea", True)]


def test_a_file_with_external_data_and_only_a_tokenizer_above_it(project, checkpoint, folder):
    (folder / "onnx").mkdir()
    onnx.save(onnx.load(folder / "model.onnx"), folder / "onnx/big.onnx", save_as_external_data=True, location="w.bin")
    for name in ("model.onnx", "config.json", "tokenizer_config.json"):
        (folder / name).unlink()
    round = add_round(project, "t/r1", "m/onnx/big.onnx", labels=["bad", "good"])

    service = open_round(round)

    np.testing.assert_allclose(probabilities(service), expected(checkpoint("bert", "sequence")), atol=1e-5)
    assert ask(service, {"text": "tea"})["labels"] == ["bad", "good"]
    assert why_stale(round) is None
    for name in ("onnx/w.bin", "tokenizer.json"):
        with (folder / name).open("ab") as file:
            file.write(b" ")
        assert why_stale(round) == f"m/{name} changed"
    (folder / "onnx/w.bin").unlink()
    with pytest.raises(BuildError, match=r"cannot be read.*w\.bin"):
        build(round, force=True)


def test_int8_is_near_the_checkpoint_and_ignores_its_batch_mates(project, checkpoint, exported):
    service = open_round(add_round(project, "t/r1", exported(), precision="int8", min_agreement=0.8))
    batched = probabilities(service)
    assert 1e-5 < np.abs(batched - expected(checkpoint("bert", "sequence"))).max() < 0.03
    np.testing.assert_allclose([ask(service, {"text": text})["prob"] for text in TEXTS], batched, atol=1e-6)


def test_int8_of_a_graph_that_only_onnx_runtime_runs_is_built_with_a_warning(project, folder, capsys):
    model = onnx.load(folder / "model.onnx")
    node = next(each for each in model.graph.node if each.op_type == "Erf")
    node.op_type, node.domain = "FastGelu", "com.microsoft"
    model.opset_import.append(onnx.helper.make_opsetid("com.microsoft", 1))
    onnx.save(model, folder / "model.onnx")
    exact = probabilities(open_round(add_round(project, "t/r1", "m")))

    rounded = probabilities(open_round(add_round(project, "t/r2", "m", precision="int8", min_agreement=0.8)))

    assert 1e-5 < np.abs(rounded - exact).max() < 0.03
    assert "another kind of CPU may build another digest" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("kind", "head", "read"),
    [
        ("token", Head.TOKEN, lambda output: output.logits[0]),
        ("span", Head.SPAN, lambda output: torch.cat([output.start_logits, output.end_logits]).T),
        ("hidden", Head.HIDDEN, lambda output: output.last_hidden_state[0]),
        ("hidden", Head.FIRST_HIDDEN, lambda output: output.last_hidden_state[0, 0]),
    ],
)
def test_every_head_finds_its_output(project, checkpoint, exported, tmp_path, kind, head, read):
    round = add_round(project, "t/r1", exported("bert", kind))
    contents = shutil.copytree(round.directory, tmp_path / "out")
    model = Builder(round, contents, {}, keep_pretrained=False).add_model(round.config().model_name, head)
    reference = Reference(checkpoint("bert", kind), kind)
    for text, output in zip(TEXTS[:3], model.run(model.tokenizer.encode_all([[t] for t in TEXTS[:3]])), strict=True):
        np.testing.assert_allclose(output, read(reference.model(**reference.encode(text))).detach(), atol=1e-4)


def test_an_embedding_round_pools_a_graphs_token_vectors(project, checkpoint, exported):
    service = open_round(add_round(project, "t/r1", exported("bert", "hidden") / "model.onnx", mode="embedding"))
    reference = Reference(checkpoint("bert", "hidden"), "hidden")
    mean = reference.model(**reference.encode(TEXTS[0])).last_hidden_state[0].mean(0).detach()
    (vector,) = ask(service, {"sentences": TEXTS[:1]})["sentence_embeddings"]
    np.testing.assert_allclose(vector, mean / mean.norm(), atol=1e-5)


def rename_an_input(folder):
    model = onnx.compose.add_prefix(onnx.load(folder / "model.onnx"), "my_")
    onnx.save(model, folder / "model.onnx")


def add_a_label(folder):
    config = json.loads((folder / "config.json").read_text())
    config["id2label"]["2"] = "mixed"
    (folder / "config.json").write_text(json.dumps(config))


def leave_two_graphs(folder):
    shutil.copy((folder / "model.onnx").rename(folder / "a.onnx"), folder / "b.onnx")


@pytest.mark.parametrize(
    ("spoil", "keys", "message"),
    [
        (lambda folder: (folder / "tokenizer.json").unlink(), {}, "no tokenizer files"),
        (lambda folder: (folder / "model.onnx").write_text("version https://git-lfs"), {}, "cannot be read"),
        (lambda folder: quantize_dynamic(folder / "model.onnx", folder / "model.onnx"), {}, "Give the fp32 graph"),
        (rename_an_input, {}, "has the input my_input_ids"),
        (add_a_label, {}, "gives 2 scores.*mixed"),
        (leave_two_graphs, {}, "a.onnx, b.onnx; name one"),
        (None, {"mode": "question_answering"}, r"needs start_logits.*gives logits \[3, 2\]"),
        (None, {"save_mode": "torchscript"}, 'must be "onnx"'),
        (None, {"max_length": 513}, "at most 512"),
        (None, {"model_name": "m/other.onnx"}, "does not exist"),
    ],
)
def test_a_source_that_cannot_work_is_refused_with_its_cause(project, folder, spoil, keys, message):
    if spoil:
        spoil(folder)
    with pytest.raises(BuildError, match=message):
        build(add_round(project, "t/r1", "m", **keys))


def test_an_encoders_pooled_vector_is_not_taken_for_logits(project, exported):
    with pytest.raises(BuildError, match=r"needs logits.*pooler_output"):
        build(add_round(project, "t/r1", exported("bert", "hidden")))


def test_a_graph_of_one_fixed_shape_is_refused(project, checkpoint, tmp_path):
    with pytest.raises(BuildError, match="both axes dynamic"):
        build(add_round(project, "t/r1", export(checkpoint("bert", "sequence"), tmp_path / "m", dynamic=False)))
