"""What a build accepts, what it refuses, and what it leaves behind."""

import json
import shutil
import subprocess
import time
import zipfile

import numpy as np
import psutil
import pytest
import torch
from safetensors.torch import load_file, save_file
from sentencepiece import SentencePieceTrainer

from shared.archive.record import Record
from shared.archive.unpacking import unpack
from shared.build.rounds import build, build_selection
from shared.errors import ArchiveError, BuildError, ConfigError, DownloadError
from shared.local.service import open_service
from shared.models.engines.onnx import PackedEngine
from shared.models.engines.torch import load_traced, retarget
from shared.service import Service
from tests.support.checkpoints import WORDS, Reference
from tests.support.projects import HANDLER, SECRET, add_round, ask, open_round
from tests.support.servers import COMMAND, environment


@pytest.fixture
def own_copy(checkpoint, tmp_path):
    return shutil.copytree(checkpoint("bert"), tmp_path / "model")


@pytest.fixture(scope="module")
def built(module_project, checkpoint):
    round = add_round(module_project, "t/r1", checkpoint("bert"))
    build(round)
    return round


def test_an_archive_records_itself_and_holds_no_secret_and_no_tools(built):
    record = Record.load(built.archive)
    assert (record.format, record.name, record.libraries["torch"]) == (2, "t/r1", torch.__version__)
    assert len(record.digest) == len(record.models["."].revision) == 64
    with zipfile.ZipFile(built.archive) as archive:
        assert {"handler.py", "settings.py", "shared/signing.py", "model.onnx"} <= set(archive.namelist())
        assert not [name for name in archive.namelist() if name.startswith(("shared/cli", "shared/client"))]
    assert SECRET.encode() not in built.archive.read_bytes()


def test_bin_weights_load(project, own_copy):
    expected = Reference(own_copy).prob("a good day")
    torch.save(load_file(own_copy / "model.safetensors"), own_copy / "pytorch_model.bin")
    (own_copy / "model.safetensors").unlink()
    service = open_round(add_round(project, "t/r1", own_copy))
    assert ask(service, "a good day")["prob"] == pytest.approx(expected, abs=1e-5)


class RunsCode:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return self.path.touch, ()


def test_no_code_of_a_checkpoint_runs(project, own_copy, tmp_path):
    round, witness = add_round(project, "t/r1", own_copy), tmp_path / "ran"
    (own_copy / "model.safetensors").unlink()
    torch.save({"weight": RunsCode(witness)}, own_copy / "pytorch_model.bin")
    with pytest.raises(BuildError, match="cannot be loaded"):
        build(round)
    (own_copy / "own.py").write_text(f"open({str(witness)!r}, 'w')")
    (own_copy / "config.json").write_text(json.dumps({"model_type": "own", "auto_map": {"AutoConfig": "own.Config"}}))
    with pytest.raises(BuildError, match="needs code of its own"):
        build(round)
    assert not witness.exists()


def without_tokenizer(directory):
    for path in directory.glob("tokenizer*"):
        path.unlink()


def without_head(directory):
    weights = {name: value for name, value in load_file(directory / "model.safetensors").items() if "bert" in name}
    save_file(weights, directory / "other.safetensors", {"format": "pt"})
    (directory / "other.safetensors").replace(directory / "model.safetensors")


def with_a_stray_vocabulary(directory):
    without_tokenizer(directory)
    (directory / "vocab.json").write_text("{}")


def with_a_token_that_the_model_lacks(directory):
    tokenizer = Reference(directory).tokenizer
    tokenizer.add_tokens(["covid"])
    tokenizer.save_pretrained(directory)


def with_its_own_class(directory):
    config = json.loads((directory / "config.json").read_text())
    config["auto_map"] = {"AutoModelForSequenceClassification": "own.Model"}
    (directory / "config.json").write_text(json.dumps(config))


@pytest.mark.parametrize(
    ("damage", "keys", "message"),
    [
        (without_tokenizer, {}, "no tokenizer files"),
        (with_a_stray_vocabulary, {}, "no tokenizer files"),
        (with_a_token_that_the_model_lacks, {}, "tokens that its model lacks, such as 'covid'"),
        (with_its_own_class, {}, "needs code of its own.* names Model, and transformers would run it as BertFor"),
        (without_head, {}, "untrained head: it lacks classifier.bias"),
        (shutil.rmtree, {}, "does not exist"),
        (None, {"labels": ["bad", "good"]}, r"\['bad', 'good'\] do not match .* \['negative', 'positive'\]"),
        (None, {"num_labels": 3}, "'num_labels' is 3"),
        (None, {"max_length": 513}, "at most 512 tokens"),
        (None, {"precision": "int8", "save_mode": "pretrained"}, "int8 needs"),
    ],
)
def test_a_checkpoint_that_cannot_serve_is_refused_by_cause(project, own_copy, damage, keys, message):
    if damage:
        damage(own_copy)
    with pytest.raises(BuildError, match=message):
        build(add_round(project, "t/r1", own_copy, **keys))
    assert not list(project.archives.glob("*.mar")) + list(project.archives.glob("*.build"))


def test_a_models_own_markers_stay_whole(project, own_copy):
    trained = Reference(own_copy)
    trained.tokenizer.add_tokens(["[URL]"], special_tokens=True)
    trained.model.resize_token_embeddings(len(trained.tokenizer))
    trained.tokenizer.save_pretrained(own_copy)
    trained.model.save_pretrained(own_copy)
    service = open_round(add_round(project, "t/r1", own_copy))
    assert ask(service, "good [URL] day")["prob"] == pytest.approx(trained.prob("good [URL] day"), abs=1e-5)
    assert ask(service, "good [SEP]", explain=True)["words"][1:4] == ["good", "[", "S"]


def test_a_checkpoint_with_only_a_sentencepiece_model_builds(project, checkpoint, tmp_path):
    source = shutil.copytree(checkpoint("deberta-v2"), tmp_path / "model")
    without_tokenizer(source)
    with (source / "spm.model").open("wb") as file:
        SentencePieceTrainer.train(sentence_iterator=iter(WORDS), model_writer=file, vocab_size=30, minloglevel=2)
    service = open_round(add_round(project, "t/r1", source, save_mode="pretrained"))
    assert ask(service, "a good day")["prob"] == pytest.approx(Reference(source).prob("a good day"), abs=1e-5)


def test_unnamed_labels_are_taken_by_position(project, checkpoint):
    source = checkpoint("bert", labels=("LABEL_0", "LABEL_1"))
    reply = ask(open_round(add_round(project, "t/r1", source, labels=["yes", "no"])), "tea")
    assert (reply["labels"], reply["prob"]) == (["yes", "no"], pytest.approx(Reference(source).prob("tea"), abs=1e-5))


def test_an_export_that_is_wrong_only_at_full_length_fails_and_keeps_the_old_archive(built, monkeypatch):
    before, right = built.archive.read_bytes(), PackedEngine.run_batch

    def wrong(engine, batch):
        return [
            output + 2e-4 * (len(tokens) == 512) for tokens, output in zip(batch, right(engine, batch), strict=True)
        ]

    monkeypatch.setattr(PackedEngine, "run_batch", wrong)
    with pytest.raises(BuildError, match=r"differs from PyTorch by 0\.0002 at shape 1×512"):
        build(built, force=True)
    assert built.archive.read_bytes() == before


@pytest.mark.fault
def test_a_killed_build_keeps_the_old_archive_and_the_next_one_tidies_up(built):
    before, scratch = built.archive.read_bytes(), built.archive.with_name(".t-r1.build")
    lock = (built.directory / "round.lock").read_bytes()
    with subprocess.Popen([*COMMAND, "build", "t", "--force"], cwd=built.root, env=environment()) as process:
        while not (scratch / "work/contents/model.onnx").exists():
            assert process.poll() is None
            time.sleep(0.005)
        builders = psutil.Process(process.pid).children()
        process.kill()
    assert builders
    assert not psutil.wait_procs(builders, timeout=60)[1]
    assert (built.archive.read_bytes(), (built.directory / "round.lock").read_bytes()) == (before, lock)
    build(built, force=True)
    assert not scratch.exists()


def test_int8_is_gated_on_the_users_samples(project, checkpoint, capsys):
    (project.root / "mine.jsonl").write_text('{"text": "a private remark"}\n{"text": "tea time"}\n')
    round = add_round(project, "t/r1", checkpoint("bert"), precision="int8", sample_file="mine.jsonl")
    build(round)
    assert "int8 against fp32 on 2 samples" in capsys.readouterr().err
    assert "private".encode("utf-32-le") not in round.archive.read_bytes()
    strict = {"mode": "embedding", "precision": "int8", "min_agreement": 1}
    with pytest.raises(BuildError, match="below 'min_agreement'"):
        build(add_round(project, "t/r2", checkpoint("bert", "hidden"), **strict))


def test_a_default_round_that_cannot_be_downloaded_is_skipped_and_a_named_one_fails(
    project, checkpoint, monkeypatch, capsys
):
    def refuse(name, **_):
        raise OSError("the hub is out of reach")

    monkeypatch.setattr("huggingface_hub.snapshot_download", refuse)
    good = add_round(project, "sentiment/r1", checkpoint("bert"))
    add_round(project, "hs/r4", "someone/some-model")
    assert build_selection(project, []) == [good]
    assert "Skipping hs/r4: someone/some-model" in capsys.readouterr().err
    with pytest.raises(DownloadError, match="out of reach"):
        build_selection(project, ["sentiment", "hs"])


def test_a_traced_model_makes_its_tensors_on_the_device_that_it_is_loaded_to(project, checkpoint):
    open_round(add_round(project, "t/r1", checkpoint("roberta"), save_mode="torchscript"))
    module = load_traced(project.root / "unpacked/t/r1/model.pt", "cpu")
    retarget(module, "cuda:1")
    graph = str(module.inlined_graph)
    assert 'value="cuda:1"' in graph
    assert 'value="cpu"' not in graph


def test_a_worker_refuses_to_serve_if_its_probes_come_out_differently(built, tmp_path, monkeypatch):
    unpack(built.archive, tmp_path)
    right = PackedEngine.run_batch
    monkeypatch.setattr(PackedEngine, "run_batch", lambda *given: list(np.multiply(right(*given), 1.01)))
    with pytest.raises(ArchiveError, match="this machine gives other answers"):
        Service(tmp_path)


@pytest.mark.parametrize(
    ("name", "change", "message"),
    [
        ("model.onnx.data", lambda old: old[:-1] + b"x", "model.onnx.data in the archive of t/r1 is damaged"),
        ("shared/signing.py", lambda old: old + b"#", "shared/signing.py in the archive of t/r1 is damaged"),
        ("roundserve.json", lambda old: old.replace(b'"format": 2', b'"format": 3'), "upgrade roundserve"),
        ("../outside.py", lambda _: b"", "'../outside.py', which leaves"),
    ],
)
@pytest.mark.fault
def test_an_altered_archive_is_refused_by_name(built, tmp_path, name, change, message):
    with zipfile.ZipFile(built.archive) as source, zipfile.ZipFile(tmp_path / "altered.mar", "w") as target:
        members = {each: source.read(each) for each in source.namelist()}
        for each, content in (members | {name: change(members.get(name))}).items():
            target.writestr(each, content)
    with pytest.raises(ArchiveError, match=message):
        open_service(tmp_path / "altered.mar")


@pytest.mark.fault
def test_a_cut_off_archive_is_refused_by_name(built, tmp_path):
    (tmp_path / "cut.mar").write_bytes(built.archive.read_bytes()[:50_000])
    with pytest.raises(ArchiveError, match=r"cut\.mar cannot be read"):
        open_service(tmp_path / "cut.mar")


def test_only_torchserve_runs_a_round_with_its_own_code(project, checkpoint):
    handler = HANDLER + "\n    def postprocess(self, data):\n        return data\n"
    with pytest.raises(ConfigError, match="t/r1 has code of its own"):
        open_round(add_round(project, "t/r1", checkpoint("bert"), handler))
