"""Receipts, checked from the formula with none of roundserve's code."""

import hashlib
import hmac
import time

import pytest
import rfc8785

from shared.archive.record import Record

from .rounds import EXAMPLES, NLI_SECRET, SECRET


def mac(secret, message):
    return hmac.new(secret.encode(), message, "sha256").hexdigest()


@pytest.mark.parametrize(
    ("task", "task_id", "round_id", "secret"),
    [("sentiment", 3, 2, SECRET), ("nli", 1, 1, NLI_SECRET), ("qa", 2, 1, SECRET)],
    ids=["sentiment", "nli", "qa"],
)
def test_the_signature_covers_the_whole_request_and_reply(host, built, task, task_id, round_id, secret):
    request = EXAMPLES[task] | {"user": "é🌧", "weights": [1.0, 1e-07], "nonce": {"b": None, "a": 2**53 - 1}}
    before = int(time.time())

    reply = host.ask(task, request)

    signed = reply.pop("signed")
    assert signed == mac(secret, rfc8785.dumps([task_id, round_id, request, reply]))
    assert reply["key_id"] == mac(secret, b"key_id")[:8]
    assert (reply["task"], reply["task_id"], reply["round_id"]) == (task, task_id, round_id)
    assert reply["model"] == Record.load(built[0].round(task).archive).digest
    assert before <= reply["issued_at"] <= time.time()


def test_a_plain_text_is_signed_as_a_string(raw_host):
    reply = raw_host.ask("sentiment", b"It is a good day", content_type="text/plain")
    signed = reply.pop("signed")
    assert signed == mac(SECRET, rfc8785.dumps([3, 2, "It is a good day", reply]))


def test_a_round_may_sign_for_dynabench(host):
    reply = host.ask("sentiment/r1", {"context": "is not signed", "hypothesis": "crème brûlée"})
    message = "|".join(map(str, reply["prob"])) + "crème brûlée" + "3" + "1" + SECRET
    assert reply["signed"] == hashlib.sha1(message.encode()).hexdigest()
