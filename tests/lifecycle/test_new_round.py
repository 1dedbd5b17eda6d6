import json
import shutil
import zipfile

import pytest

from shared.archive.record import Record
from tests.support.checkpoints import Reference
from tests.support.projects import add_round, ask, open_round

CLASSIFIER = "BertForSequenceClassification"


def saved(directory, architecture=CLASSIFIER, labels=None, **config):
    """All that `new-round` reads of a checkpoint."""
    directory.mkdir(parents=True)
    config = {"architectures": [architecture], "max_position_embeddings": 512, **config}
    (directory / "config.json").write_text(
        json.dumps(config | ({"id2label": dict(enumerate(labels))} if labels else {}))
    )
    (directory / "model.safetensors").touch()
    return directory


def settings(project, name):
    return json.loads((project.round(name).directory / "setup_config.json").read_text())


def test_trainer_output_becomes_a_round_that_answers_as_transformers_does(project, run, checkpoint):
    output = project.root / "runs/first"
    for step, seed in ((90, 0), (100, 1)):
        folder = shutil.copytree(checkpoint("bert", seed=seed), output / f"checkpoint-{step}")
        for name in ("optimizer.pt", "scheduler.pt", "rng_state.pth", "training_args.bin"):
            (folder / name).write_bytes(b"training state")
        (folder / "trainer_state.json").write_text('{"best_model_checkpoint": "/trained/elsewhere/checkpoint-90"}')
    assert "checkpoint-90, which Trainer found best" in run(project, "new-round", "reviews", "--model", "runs/first")
    assert "not built" in run(project, "list")

    round = project.round("reviews/r1")
    reply = ask(open_round(round), {"text": "The soup was cold."})
    assert reply["prob"] == pytest.approx(Reference(output / "checkpoint-90").prob("The soup was cold."), abs=1e-5)
    assert not [name for name in zipfile.ZipFile(round.archive).namelist() if name.endswith((".pt", ".pth", ".bin"))]
    row = ["reviews/r1", "yes", "onnx", "fp32", reply["model"][:12], "built", "./runs/first/checkpoint-90"]
    assert run(project, "list").splitlines()[1].split() == [*row, "current"]

    # Clients know the order of `prob`, though only the first checkpoint stated it.
    run(project, "new-round", "reviews", "--model", saved(project.root / "swapped", labels=["POSITIVE", "NEGATIVE"]))
    assert settings(project, "reviews/r2")["labels"] == ["negative", "positive"]

    shutil.copy(output / "checkpoint-100/model.safetensors", output / "checkpoint-90")
    add_round(project, "reviews/r3", "any", workers=0)
    rows = [json.loads(line) for line in run(project, "list", "--json").splitlines() if line.startswith("{")]
    assert [row["state"] for row in rows] == ["stale: ./runs/first/checkpoint-90 changed", "not built", "faulty"]
    assert rows[0]["digest"] == Record.load(round.archive).digest


def test_without_a_best_checkpoint_the_final_model_or_the_last_is_taken(project, run):
    for step in (90, 100):
        saved(project.root / f"run/checkpoint-{step}")
    (project.root / "run/checkpoint-110").mkdir()  # still being written
    run(project, "new-round", "a", "--model", "run")
    shutil.copytree(project.root / "run/checkpoint-90", project.root / "run", dirs_exist_ok=True)
    run(project, "new-round", "a", "--model", "run")
    assert [settings(project, name)["model_name"] for name in ("a/r1", "a/r2")] == ["./run/checkpoint-100", "./run"]
    assert "a/r2 reads the same folder" in run(project, "new-round", "a", "--model", "run")


@pytest.mark.parametrize(
    ("architecture", "labels", "mode"),
    [
        (CLASSIFIER, ["spam", "ham"], "sequence_classification"),
        (CLASSIFIER, ["CONTRADICTION", "NEUTRAL", "ENTAILMENT"], "nli"),
        ("RobertaForQuestionAnswering", None, "question_answering"),
        ("MPNetModel", None, "embedding"),
    ],
)
def test_a_new_task_gets_its_mode_and_a_free_id(project, run, tmp_path, architecture, labels, mode):
    add_round(project, "old/r1", "any", my_task_id=21)
    run(project, "new-round", "new", "--model", saved(tmp_path / "model", architecture, labels))
    config = project.round("new/r1").config()
    assert (config.mode, config.my_task_id, config.model_name) == (mode, 22, str(tmp_path / "model"))


@pytest.mark.parametrize(
    ("architecture", "labels", "mode", "others"),
    [
        (CLASSIFIER, ["score"], "sequence_classification", "nli and rerank"),
        (CLASSIFIER, ["entailment", "other"], "nli", "sequence_classification and zero_shot"),
        ("BertForTokenClassification", ["O", "B-PER"], "token_classification", "entity_linking (with --documents)"),
    ],
)
def test_the_other_modes_that_fit_are_named(project, run, tmp_path, architecture, labels, mode, others):
    said = run(project, "new-round", "new", "--model", saved(tmp_path / "model", architecture, labels))
    assert f"Taking the mode {mode}. The checkpoint also fits {others};" in said


def test_a_masked_language_model_is_sparse_only_if_saved_so(project, run, tmp_path):
    model = saved(tmp_path / "model", "BertForMaskedLM")
    assert "pass --mode sparse_embedding" in run(project, "new-round", "terms", "--model", model, status=1)
    modules = [{"type": f"sentence_transformers.{kind}", "path": ""} for kind in ("MLMTransformer", "SpladePooling")]
    (tmp_path / "model/modules.json").write_text(json.dumps(modules))
    run(project, "new-round", "terms", "--model", model)
    assert settings(project, "terms/r1")["mode"] == "sparse_embedding"


def test_the_labels_of_a_zero_shot_round_are_those_to_try(project, run, tmp_path):
    model = saved(tmp_path / "model", CLASSIFIER, ["entailment", "other"])
    run(project, "new-round", "policy", "--model", model, "--mode", "zero_shot", "--labels", "spam, praise")
    run(project, "new-round", "policy", "--labels", "spam,praise,complaint")
    found = [settings(project, f"policy/r{number}")["candidate_labels"] for number in (1, 2)]
    assert found == [["spam", "praise"], ["spam", "praise", "complaint"]]


def test_documents_are_copied_and_carried_over(project, run):
    model = saved(project.root / "ner", "BertForTokenClassification")
    assert "--documents" in run(project, "new-round", "things", "--model", model, "--mode", "entity_linking", status=1)
    for content in ('{"id": 1, "text": "Tea"}\n', '{"id": 2, "text": "Soup"}\n'):
        (project.root / "mine.jsonl").write_text(content)
        run(project, "new-round", "things", "--model", model, "--documents", "mine.jsonl")
    run(project, "new-round", "things", "--from", "r1")
    assert settings(project, "things/r3")["documents"] == "documents.jsonl"
    copies = [json.loads((each.directory / "documents.jsonl").read_text()) for each in project.rounds()]
    assert [each["text"] for each in copies] == ["Tea", "Soup", "Tea"]


def test_the_next_round_keeps_all_that_was_not_changed(project, run):
    first = add_round(project, "hs/r4", "weights", handler="# mine", workers=2, max_length="256", revision="abc")
    saved(first.directory / "weights")
    run(project, "new-round", "hs", "--engine", "ctranslate2", "--precision", "int8")
    changed = {"my_round_id": 5, "save_mode": "ctranslate2", "precision": "int8", "model_name": "./tasks/hs/r4/weights"}
    assert settings(project, "hs/r5") == settings(project, "hs/r4") | changed
    assert (project.round("hs/r5").directory / "handler.py").read_text() == "# mine"
    assert not (project.round("hs/r5").directory / "weights").exists()
    assert "back to fp32" in run(project, "new-round", "hs", "--engine", "pretrained")
    assert settings(project, "hs/r6")["precision"] == "fp32"


@pytest.mark.parametrize(
    ("own", "flags", "kept", "said"),
    [
        (["POSITIVE", "NEGATIVE"], [], ["negative", "positive"], ""),
        (None, [], ["negative", "positive"], "have no names, so they are taken as"),
        (None, ["--labels", "good, bad"], ["good", "bad"], ""),
        (["negative", "neutral", "positive"], [], None, "The labels change"),
        (["LABEL_0", "LABEL_1", "LABEL_2"], [], None, "list them in order"),
    ],
)
def test_what_described_the_old_checkpoint_is_no_trap(project, run, own, flags, kept, said):
    old = {"labels": ["negative", "positive"], "num_labels": "2", "revision": "abc", "do_lower_case": True}
    add_round(project, "s/r1", "old", max_length=512, workers=2, **old)
    model = saved(project.root / "new", labels=own, max_position_embeddings=128)
    assert said in run(project, "new-round", "s", "--model", model, *flags)
    found = settings(project, "s/r2")
    assert (found.get("labels"), found["workers"]) == (kept, 2)
    assert not found.keys() & {"num_labels", "revision", "do_lower_case", "max_length"}


def test_a_dynabench_file_beside_the_weights_is_taken(project, run):
    theirs = {"my_task_id": 5, "my_round_id": 3, "model_name": "roberta-base", "mode": "sequence_classification"}
    theirs |= {"do_lower_case": "False", "num_labels": "2", "max_length": "150", "save_mode": "pretrained"}
    (saved(project.root / "hs3") / "setup_config.json").write_text(json.dumps(theirs))
    assert "dynabench-sha1" in run(project, "new-round", "hs", "--model", "hs3")
    assert settings(project, "hs/r3") == theirs | {"model_name": "./hs3", "format": 1}
    assert "hs/r3 exists, so this round is r4" in run(project, "new-round", "hs", "--model", "hs3")
    add_round(project, "other/r1", "any", my_task_id=9)
    assert "Keeping the task's id 9" in run(project, "new-round", "other", "--model", "hs3")
    assert project.round("other/r3").config().my_task_id == 9


def test_a_signature_is_chosen_and_carried_over(project, run):
    add_round(project, "s/r1", "any")
    run(project, "new-round", "s", "--signature", "ed25519")
    run(project, "new-round", "s", "--workers", "2")
    run(project, "new-round", "s", "--signature", "hmac-sha256")
    assert [each.config().signature for each in project.rounds()] == ["hmac-sha256", *["ed25519"] * 2, "hmac-sha256"]


def test_a_signature_that_the_round_could_not_give_makes_no_round(project, run):
    add_round(project, "own/r1", "any", handler="def handle(data, context):\n    return data\n")
    add_round(project, "rank/r1", "any", mode="rerank")
    assert "hand-written handler" in run(project, "new-round", "own", "--signature", "ed25519", status=1)
    assert "of the mode rerank" in run(project, "new-round", "rank", "--signature", "dynabench-sha1", status=1)
    assert len(project.rounds()) == 2


def test_it_says_what_the_next_start_serves(project, run):
    first = add_round(project, "s/r1", "any")
    assert "the next start serves s/r2" in run(project, "new-round", "s")
    project.set_current(first)
    assert "s/r1 stays current" in run(project, "new-round", "s")
    assert project.current("s") == first


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        ("new", "name its checkpoint with --model"),
        ("../up --model good", "name a task"),
        ("s/r2", "name a task"),
        ("s --from r7", "no round 'r7'"),
        ("new --model ./absent", "does not exist"),
        ("new --model tasks", "no config.json"),
        ("new --model good/config.json", "is a file"),
        ("new --model masked", "fits no mode"),
        ("new --model good --mode nil", "did you mean 'nli'"),
        ("s --model reader", "this task's mode is sequence_classification"),
        ("s --model good --labels a,b,c", "do not match"),
        ("s --model reader --mode question_answering --labels a,b", "unknown key 'labels'"),
        ("s --engine torchscript --precision int8", "int8 needs"),
        ("s --documents settings.py", "is for entity linking"),
        ("s --documents absent.jsonl", "is not a file"),
    ],
)
def test_a_mistake_is_named_and_leaves_nothing(project, run, words, cause):
    add_round(project, "s/r1", "any")
    for name, architecture in (
        ("good", CLASSIFIER),
        ("masked", "BertForMaskedLM"),
        ("reader", "BertForQuestionAnswering"),
    ):
        saved(project.root / name, architecture)
    before = set(project.root.parent.rglob("*"))
    assert cause in run(project, "new-round", *words.split(), status=1)
    assert set(project.root.parent.rglob("*")) == before


def test_new_documents_are_checked_and_then_linked_to(project, run, checkpoint):
    parts = {"retriever": str(checkpoint("bert", "hidden")), "reader": str(checkpoint("bert", labels=("score",)))}
    tagger = checkpoint("bert", "token", ("O", "B-PER", "I-PER"))
    add_round(project, "things/r1", tagger, mode="entity_linking", min_score=-100, max_length=64, **parts)
    (project.root / "mine.csv").write_text("id,text\n1,Tea\n")
    assert "mine.csv line 1" in run(project, "new-round", "things", "--documents", "mine.csv", status=1)
    (project.root / "mine.jsonl").write_text('{"id": 1, "text": "Tea"}\n')
    run(project, "new-round", "things", "--documents", "mine.jsonl")
    (project.root / "mine.jsonl").unlink()
    reply = ask(open_round(project.round("things/r2")), {"text": "The Cat And The Dog had Tea"})
    assert [each["text"] for each in reply["candidates"]["span"]] == ["Tea"]


def test_it_says_that_a_setfit_head_is_not_served(project, run):
    (saved(project.root / "setfit", "BertModel") / "model_head.pkl").touch()
    assert "classification head is not served" in run(project, "new-round", "reviews", "--model", "setfit")
