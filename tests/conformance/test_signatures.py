"""Receipts, checked from the formula with none of roundserve's code."""

import base64
import hashlib
import hmac
import json
import time
from urllib.request import ProxyHandler, build_opener

import pytest
import rfc8785
from cryptography.exceptions import InvalidSignature
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PublicKey

from shared.archive.record import Record
from tests.support.servers import roundserve

from .rounds import EXAMPLES, NLI_SECRET, RECEIPTS, SECRET

RECEIPT = {"task", "task_id", "round_id", "model", "key_id", "issued_at", "signed"}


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


@pytest.fixture(scope="package")
def jwks(built):
    return json.loads(roundserve(built[0].root, "keys", "public").stdout)


def message_of(request, reply):
    return rfc8785.dumps([reply["task_id"], reply["round_id"], request, {k: reply[k] for k in reply if k != "signed"}])


def check_publicly(jwks, request, reply):
    (x,) = [key["x"] for key in jwks["keys"] if key["kid"] == reply["key_id"]]
    key = Ed25519PublicKey.from_public_bytes(base64.urlsafe_b64decode(x + "="))
    key.verify(bytes.fromhex(reply["signed"]), message_of(request, reply))


def test_a_reply_verifies_with_only_the_jwks_and_a_stock_library(host, jwks):
    request = {"hypothesis": "crème brûlée 🌧", "weights": [1.0, 1e-07]}
    reply = host.ask("hs", request)
    check_publicly(jwks, request, reply)
    with pytest.raises(InvalidSignature):
        check_publicly(jwks, request, reply | {"prob": reply["prob"][::-1]})


def test_the_jwks_is_served_to_anyone(documented_host, jwks):
    with (
        documented_host.site() as site,
        build_opener(ProxyHandler({})).open(f"{site.url}/.well-known/jwks.json") as response,
    ):
        assert (json.load(response), response.headers["Access-Control-Allow-Origin"]) == (jwks, "*")
    assert {name for key in jwks["keys"] for name in key} == {"kty", "crv", "x", "kid", "use", "alg"}


def test_a_receipt_signs_the_reply_that_would_come_without_it(host, jwks):
    for task, request in RECEIPTS:
        reply, plain = host.ask(task, request), host.ask(task, request | {"receipt": False})
        if task in ("hs", "embed"):
            check_publicly(jwks, request, reply)
        else:
            assert reply["signed"] == mac(NLI_SECRET if task == "nli" else SECRET, message_of(request, reply)), request
        answer = {name: value for name, value in reply.items() if name not in RECEIPT}
        assert answer == ({"results": plain} if isinstance(plain, list) else plain)


def test_a_receipt_that_cannot_be_given_is_refused(routed_host):
    bulk = {"inputs": "tea", "receipt": True}
    assert "true or false" in routed_host.refusal("hs", bulk | {"receipt": "true"}, 422)
    assert "as a string" in routed_host.refusal("hs", bulk | {"id": 2**53 + 1}, 422)
    assert "dynabench-sha1" in routed_host.refusal("sentiment/r1", bulk, 422)
    assert "gives no receipts" in routed_host.ask("embed/r1/embed", bulk, 422)["error"]
    assert routed_host.ask("hs", {"hypothesis": "tea", "receipt": "till 4"})["signed"], "there it is the client's field"
