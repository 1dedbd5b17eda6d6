"""Receipts away from a server, on the rounds that the hosts share: `verify --recompute`, keys and exports."""

import copy
import json
import os
import shutil

import pytest
import yaml

from shared.errors import ConfigError
from shared.export.container import export_container
from shared.export.folder import PLATFORMS, export
from shared.keys import Key, Keyring, PrivateKey, public_keys
from shared.local.service import open_service
from shared.signing import message_of
from tests.support.projects import ask, empty_project

from .rounds import EXAMPLES, RECEIPTS

TEXT = EXAMPLES["sentiment"]
ASKED = [("hs", TEXT), ("hs", "plain text"), ("qa", EXAMPLES["qa"]), ("ner", EXAMPLES["ner"]), *RECEIPTS]
TASKS = list(dict(ASKED))


@pytest.fixture(scope="module")
def rows(built):
    services = {task: open_service(built[0].round(task).archive) for task in TASKS}
    found = [{"request": body, "reply": ask(services[task], body)} for task, body in ASKED]
    by_url = TEXT | {"method": "occlusion", "receipt": True}
    return [*found, {"request": by_url, "reply": ask(services["hs"], by_url, explain=True)}]


@pytest.fixture
def verify(built, run, tmp_path):
    def verify(rows, *words, project=built[0], status=0):
        (tmp_path / "rows").write_text("".join(json.dumps(row) + "\n" for row in rows))
        return run(project, "verify", *TASKS, "--rows", tmp_path / "rows", *words, status=status)

    return verify


def forged(row, change):
    """As a dishonest server would: with the real key."""
    request, reply = row["request"], copy.deepcopy(row["reply"])
    change(reply)
    kind = PrivateKey if len(reply["signed"]) == 128 else Key
    key = Keyring(reply["task"], 1, kind).signing_key()
    return {"request": request, "reply": reply | {"signed": key.sign(message_of(request, reply))}}


def row_with(rows, task, field):
    return next(row for row in rows if row["reply"]["task"] == task and field in row["reply"])


def nudged(by):
    return lambda reply: reply.update(prob=[reply["prob"][0] + by, reply["prob"][1]])


def test_every_honest_reply_recomputes_and_every_forgery_is_caught_though_its_signature_holds(verify, rows):
    forgeries = [
        ("hs", "label", lambda reply: reply.update(label=next(n for n in reply["labels"] if n != reply["label"]))),
        ("hs", "prob", nudged(0.002)),
        ("hs", "bonus", lambda reply: reply.update(bonus=1)),
        ("hs", "spans", lambda reply: reply["spans"][0].update(importance=reply["spans"][0]["importance"] + 0.01)),
        ("hs", "results", lambda reply: reply["results"].pop()),
        ("qa", "text", lambda reply: reply.update(text="hunter2")),
        ("ner", "entities", lambda reply: reply["entities"].clear()),
        ("embed", "sentence_embeddings", lambda reply: reply["sentence_embeddings"].reverse()),
        ("sparse", "sparse_embeddings", lambda reply: reply["sparse_embeddings"][0].clear()),
        ("entities", "spans", lambda reply: reply["spans"].pop()),
    ]
    made = [forged(row_with(rows, task, name.replace("bonus", "prob")), change) for task, name, change in forgeries]
    assert "Line" not in verify(made)
    said = verify(made + rows, "--recompute", status=1)
    for number, ((task, name, _), line) in enumerate(zip(forgeries, said.splitlines(), strict=False), 1):
        assert line.startswith(f'Line {number}: the signature holds, but {task}-r1.mar gives another answer: "{name}')
    assert f"{len(made)} of {len(made + rows)} rows" in said and "hunter2" not in said


def test_the_rounding_of_another_cpu_passes_within_the_tolerance(verify, rows):
    row = forged(rows[0], nudged(0.0005))
    assert "off by at most 0.0005 where 0.001 is allowed" in verify([row], "--recompute")
    assert "off by 0.0005, where 0.0001 is allowed" in verify([row], "--recompute", "--tolerance", "1e-4", status=1)


@pytest.fixture
def without_keys(rows, tmp_path, monkeypatch):
    """Only the JWKS is left, in the file that is returned."""
    (tmp_path / "jwks.json").write_text(json.dumps(public_keys()))
    monkeypatch.setenv("ROUNDSERVE_SECRETS_FILE", str(tmp_path / "absent/secrets.json"))
    return tmp_path / "jwks.json"


def test_an_outsider_needs_the_jwks_and_the_archive_under_any_name(verify, rows, built, without_keys, tmp_path):
    (store := tmp_path / "store").mkdir()
    shutil.copy(built[0].round("embed").archive, store)
    (store / "damaged.mar").write_text("not a zip")
    words = ["--jwks", without_keys, "--recompute", "--store", store]
    elsewhere, environment = empty_project(tmp_path / "elsewhere"), dict(os.environ)

    said = verify(rows[:1], *words, project=elsewhere, status=1)
    assert f'has no archive of hs/r1 with the digest "{rows[0]["reply"]["model"][:12]}"' in said
    (store / "replaced").mkdir()
    shutil.copy(built[0].round("hs").archive, store / "replaced/kept.mar")
    assert "Recomputed: kept.mar gives the same" in verify(rows[:1], *words, project=elsewhere)
    assert (dict(os.environ), (tmp_path / "absent").exists()) == (environment, False)


def test_a_reply_that_names_another_digest_runs_no_archive(verify, rows):
    row = forged(rows[0], lambda reply: reply.update(model="f" * 64))
    assert "has no archive of hs/r1" in verify([row], "--recompute", status=1)


def test_without_a_key_only_what_must_be_signed_fails(built, without_keys):
    with pytest.raises(ConfigError, match="no private key: set ROUNDSERVE_PRIVATE_KEY_HS_R1"):
        open_service(built[0].round("hs").archive)
    service = open_service(built[0].round("embed").archive)
    assert ask(service, EXAMPLES["embed"])["sentence_embeddings"]
    message = ask(service, EXAMPLES["embed"] | {"receipt": True}, 422)["message"]
    assert "needs a private key" in message and "absent" not in message


def test_an_export_asks_for_the_library_and_the_key_of_its_scheme(built, tmp_path):
    project, private_key = built[0], Keyring("hs", 1, PrivateKey).signing_key().secret.encode()
    for task, variable in (("hs", "ROUNDSERVE_PRIVATE_KEY"), ("nli", "ROUNDSERVE_SECRET")):
        export(project.round(task), PLATFORMS["lambda"], tmp_path / task)
        assert ("cryptography==" in (tmp_path / task / "requirements.txt").read_text()) == (task == "hs")
        assert f"{variable}:" in (tmp_path / task / "template.yaml").read_text()
    export_container(project, ["hs"], tmp_path / "image", insights=False)
    assert "cryptography==" in (tmp_path / "image/requirements.txt").read_text()
    assert yaml.safe_load((tmp_path / "image/compose.yaml").read_text())["secrets"].keys() == {"private_keys", "tokens"}
    assert not [path for path in tmp_path.rglob("*") if path.is_file() and private_key in path.read_bytes()]
