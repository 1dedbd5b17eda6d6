"""`examples list`, `stats`, `import`, `audit` and `delete`. The receipts here are signed by the tests' own code."""

import hashlib
import hmac
import json
from contextlib import closing
from pathlib import Path

import pytest
import rfc8785
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

from shared.examples.database import Database
from shared.examples.records import Filter
from shared.keys import Key, PrivateKey, jwks_of, write_keys
from tests.examples.made import LABELS, attempt, traffic, validated
from tests.support.projects import SECRET, add_round

PRIVATE = PrivateKey("07" * 32)
OURS = Key(SECRET)


def signed(request, key=OURS, *, task="sentiment", round=1, reply=None):
    reply = reply or {"prob": [0.25, 0.75], "labels": LABELS, "label": "positive"}
    reply = reply | {"task": task, "task_id": 3, "round_id": round, "model": "0" * 64, "key_id": key.id, "issued_at": 9}
    message = rfc8785.dumps([3, round, request, reply])
    if key is PRIVATE:
        return reply | {"signed": Ed25519PrivateKey.from_private_bytes(b"\7" * 32).sign(message).hex()}
    return reply | {"signed": hmac.new(key.secret.encode(), message, "sha256").hexdigest()}


def line(text, label="negative", context=None, task="sentiment", **options):
    """As the released playground writes one."""
    request = {"hypothesis": text} | ({"context": context} if context else {})
    row = {"format": 1, **request, "label": label, "fooled": False, "round": f"{task}/r1", "request": request}
    return row | {"reply": signed(request, task=task, **options)}


def download(*rows, name="attempts.jsonl", encoding="utf-8"):
    Path(name).write_text("".join(f"{row if isinstance(row, str) else json.dumps(row)}\n" for row in rows), encoding)
    return name


def stored(store, text, key=OURS, **changes):
    return store.save(attempt(text, reply=signed({"hypothesis": text}, key), **changes)).id


def test_import_verifies_and_is_idempotent(store, examples):
    forged = line("Forged.") | {"request": {"hypothesis": "Changed."}}
    asked = line("Where?", "shed", "In the shed.", "qa", reply={"text": "shed", "start": 7})
    rows = [line("Twice.", "positive"), line("Twice."), "", forged, asked, line("So.", None, "A premise.", "nli")]
    printed = examples("import", download(*rows), "--author", "writer")
    assert (printed.out, "line 4: the signature" in printed.err) == (
        "Imported 4 examples; 1 repeated an attempt\n",
        True,
    )
    assert [(each.mode[:3], each.label, each.fooled, each.status, each.created_at) for each in store.stream()] == [
        ("seq", "negative", True, "pending", 9),
        ("seq", "negative", True, "failed", 9),
        ("que", "shed", False, "pending", 9),
        ("nli", None, None, "unlabelled", 9),
    ]
    store.relabel(next(store.stream()).id, "positive")
    before = store.page()
    assert "Imported 0" in examples("import", download(*rows, encoding="utf-16"), "--author", "writer").out
    assert store.page() == before
    examples("import", download(line("Changed.")), "--author", "writer")
    assert (store.count(), store.count(Filter(status="failed"))) == (4, 0)


def test_import_names_the_bad_lines_and_keeps_none(store, examples):
    bad = ["{", {"text": "a"}, *(line("a") | odd for odd in ({"format": 2}, {"label": 3}, {"round": "../x"}))]
    message = examples("import", download(line("Fine."), name="a.jsonl"), download(*bad), status=1).err
    for at, cause in enumerate(["not JSON", '"request"', "upgrade", "label", '"round"'], 1):
        assert f"attempts.jsonl, line {at}: " in message.splitlines()[at]
        assert cause in message.splitlines()[at]
    assert store.count() == 0


def test_a_listing_verifies_and_imports_as_a_download(store, examples, run, project):
    stored(store, "Nul \0 and 😀")
    Path("all.jsonl").write_text(examples("list", "--json").out)
    assert "Verified 1" in run(project, "verify", "sentiment", "--rows", "all.jsonl")
    assert "Imported 0" in examples("import", "all.jsonl").out
    assert "Imported 1" in examples("import", "all.jsonl", "--examples", "copy.db").out
    assert "no store" in examples("audit", "--examples", "cpoy.db", status=1).err


def test_audit_knows_each_scheme_and_rotated_keys(store, examples, project, monkeypatch, tmp_path):
    monkeypatch.setenv("ROUNDSERVE_SECRETS_FILE", str(tmp_path / "secrets.json"))
    write_keys(Key.path(), [Key("older"), OURS])
    write_keys(PrivateKey.path(), [PRIVATE])
    add_round(project, "sentiment/r2", "any", signature="dynabench-sha1")
    weak = signed({}, round=2) | {"signed": hashlib.sha1(f"0.25|0.75Weak.32{SECRET}".encode()).hexdigest()}
    old, _ = stored(store, "Old.", Key("older")), stored(store, "Public.", PRIVATE)
    stored(store, "Weak.", other_round=2, other_reply=weak)
    store.save(traffic(request={"inputs": ["a"]}, reply=[[]]))
    assert examples("audit").out == "Verified 4 receipts; 1 of the replies never had one\n"

    write_keys(Key.path(), [Key("older", retired_at=1), OURS])
    add_round(project, "sentiment/r2", "any")
    retired, downgraded, _ = examples("audit", "--dry-run", status=1).out.splitlines()
    assert (f"Example {old}," in retired, "retired" in retired, "uses that scheme" in downgraded) == (True,) * 3
    assert store.count(Filter(status="failed")) == 0

    Key.path().unlink()
    PrivateKey.path().unlink()
    assert "no key here" in examples("audit", status=1).err
    Path("jwks.json").write_text(json.dumps(jwks_of([PRIVATE])))
    counts = examples("audit", "--jwks", "jwks.json", "--json", status=1).out.splitlines()[-1]
    assert json.loads(counts) == {"verified": 1, "failed": 3, "unsigned": 1}


@pytest.mark.parametrize(("old", "new"), [("0.75", "0.76"), ('"signed"', '"gone"'), ("{", "[")])
def test_audit_marks_a_changed_row_which_is_then_not_exported(store, store_url, examples, old, new):
    def replace(old, new):
        with closing(Database(store_url, 5, create=False)) as database, database.writing() as connection:
            connection.exec_driver_sql(f"UPDATE roundserve_examples SET reply = '{reply.replace(old, new)}'")

    reply = json.dumps(store.get(id := stored(store, "True.")).reply)
    replace(old, new)
    assert f"Example {id}, sentiment/r1" in examples("audit", status=1).out
    assert "no validated" in examples("export", "--out", "data", "--agreements", 0, status=1).err
    replace("", "")
    examples("audit")
    assert store.get(id).verified is True


def test_a_listing_cannot_steer_the_terminal(store, examples):
    hostile = "\x1b[2J\x9b\n\r\u202e\u2028\0\ud800[red]"
    store.save_all(
        [attempt(hostile, hostile), attempt(hostile, round=2), traffic(request={"inputs": [hostile]}), attempt("Last.")]
    )
    lines = examples("list").out.split("\n")
    assert (len(lines), "".join(lines).isprintable(), "\\x1b[2J" in lines[4]) == (6, True, True)
    assert examples("list", "--limit", 1).out.splitlines()[1:] == [lines[1]]
    printed = examples("list", "sentiment/r2", "--fooled", "--json").out
    assert printed.isascii()
    assert [json.loads(each)["request"]["hypothesis"] for each in printed.splitlines()] == [hostile]


def test_stats_counts_attempts_and_traffic_apart(store, examples, monkeypatch):
    validated(store, attempt())
    store.save_all([attempt("Waits."), traffic()])
    assert "50.0% of 2" in examples("stats").out
    monkeypatch.setenv("ROUNDSERVE_EXAMPLES_AGREEMENTS", "3")
    rows = map(json.loads, examples("stats", "--json").out.splitlines())
    assert [(row["kind"], row["total"], row["validated_error_rate"]) for row in rows] == [
        ("attempts", 2, 0),
        ("traffic", 1, None),
    ]


def test_delete_takes_only_what_is_named(store, examples):
    store.save_all([attempt(), traffic(request={"uid": "a"}), traffic(request={"uid": "b"}), traffic(created_at=0)])
    assert "--all" in examples("delete", "sentiment", status=1).err
    assert examples("delete", "--field", "uid=a", "--dry-run").out == "Would delete 1 example\n"
    assert examples("delete", "--author", "").out == "Deleted 0 examples\n"
    for which in (("--field", "uid=a"), ("--before", "2000-01-01"), ("--author", "writer")):
        assert examples("delete", *which).out == "Deleted 1 example\n"
    assert [each.request for each in store.page()] == [{"uid": "b"}]
