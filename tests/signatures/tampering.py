"""What every verifier must accept and refuse. Each case is (the refusal's cause or None, (request, reply, options))."""

import base64
import hmac
import time

from shared.keys import Key, PrivateKey, jwks_of
from shared.signing import message_of

from .cases import JWKS, PRIVATE_KEY, REQUEST, SECRET, VECTORS, signed

NOW = int(time.time())
ROUND = {"task": "hs", "round_id": 4}
(JWK,) = JWKS["keys"]
_ORDER = 2**252 + 27742317777372353535851937790883648493
"""Of Ed25519's group."""


def without(values, name):
    return {key: value for key, value in values.items() if key != name}


def given(*keys):
    return {"jwks": jwks_of(keys)} if isinstance(keys[0], PrivateKey) else {"secret": [key.secret for key in keys]}


def _of_any_scheme(key, other):
    genuine, misshapen = signed(REQUEST, key), f"{key.digits} hex digits"

    def sign(request, signer=key, **changes):
        return signed(request, signer, **changes)

    def case(cause, request=REQUEST, reply=genuine, **options):
        return cause, (request, reply, ROUND | given(key) | options)

    return {
        "keys in another order": case(None, dict(reversed(REQUEST.items())), dict(reversed(genuine.items()))),
        "numbers written otherwise": case(None, reply=genuine | {"prob": [1, 0.0000001], "round_id": 4.0}),
        "any round": case(None, round_id=None),
        "an older key": case(None, **given(other, key)),
        "plain text": case(None, "tea time", sign("tea time")),
        "a field named __proto__": case(None, {"__proto__": {"a": 1}}, sign({"__proto__": {"a": 1}})),
        "every check": case(
            None,
            reply=sign(REQUEST, issued_at=NOW),
            max_age=3600,
            expect={"uid": "a-17"},
            task_id=5,
            model="0123456789ab",
        ),
        "text changed": case("does not match", REQUEST | {"hypothesis": "Nice"}),
        "text normalised": case(
            "does not match", REQUEST | {"hypothesis": REQUEST["hypothesis"].replace("è", "e\u0300")}
        ),
        "text moved between fields": case("does not match", {"a": "x", "b": "yz"}, sign({"a": "xy", "b": "z"})),
        "request field added": case("does not match", REQUEST | {"admin": True}),
        "request field removed": case("does not match", without(REQUEST, "uid")),
        "label changed": case("does not match", reply=genuine | {"label": "hate"}),
        "labels swapped": case("does not match", reply=genuine | {"labels": ["hate", "nothate"]}),
        "probability nudged": case("does not match", reply=genuine | {"prob": [1.0, 1.0000000000000001e-07]}),
        "false for zero": case("does not match", reply=genuine | {"truncated": 0}),
        "reply field added": case("does not match", reply=genuine | {"bonus": 1}),
        "reply field removed": case("does not match", reply=without(genuine, "truncated")),
        "date refreshed": case("does not match", reply=genuine | {"issued_at": genuine["issued_at"] + 1}),
        "round relabelled": case("does not match", reply=genuine | {"round_id": 2}, round_id=2),
        "task relabelled": case("does not match", reply=genuine | {"task": "nli"}, task="nli"),
        "model relabelled": case("does not match", reply=genuine | {"model": "f" * 16}),
        "forged under our key id": case("does not match", reply=sign(REQUEST, other, key_id=genuine["key_id"])),
        "another key": case("unknown key", reply=sign(REQUEST, other)),
        "signature removed": case("not signed", reply=without(genuine, "signed")),
        "signature null": case("not signed", reply=genuine | {"signed": None}),
        "signature empty": case(misshapen, reply=genuine | {"signed": ""}),
        "signature cut": case(misshapen, reply=genuine | {"signed": genuine["signed"][:-1]}),
        "signature not ASCII": case(misshapen, reply=genuine | {"signed": "é" * key.digits}),
        "signature changed": case("does not match", reply=genuine | {"signed": genuine["signed"][::-1]}),
        "signature of zeros": case("does not match", reply=genuine | {"signed": "0" * key.digits}),
        "signature of another reply": case("does not match", reply=genuine | {"signed": sign("other")["signed"]}),
        "key id of another held key": case("does not match", reply=genuine | {"key_id": other.id}, **given(other, key)),
        "task id relabelled": case("does not match", reply=genuine | {"task_id": 6}),
        "signature in capitals": case("", reply=genuine | {"signed": genuine["signed"].upper()}),
        "the weaker scheme": case("another scheme", reply=genuine | {"signed": VECTORS["dynabench-sha1"][0]["signed"]}),
        "round as text": case("not signed", reply=genuine | {"round_id": "4"}),
        "a bulk reply": case("not a JSON object", reply=[[{"label": "hate", "score": 1}]]),
        "a lone surrogate": case("no server signs", {"text": "\ud83c"}, sign({"text": "\ufffd"})),
        "from another round": case("from hs/r4, not hs/r2", round_id=2),
        "from another task": case("from hs/r4, not nli", task="nli", round_id=None),
        "another task id": case("task id 5, not 6", task_id=6),
        "another model": case("from model 0123", model="f" * 12),
        "too old": case("past the limit of 60", reply=sign(REQUEST, issued_at=NOW - 90), max_age=60),
        "a limit of zero": case("past the limit of 0", reply=sign(REQUEST, issued_at=NOW - 1), max_age=0),
        "from the future": case("ahead", reply=sign(REQUEST, issued_at=NOW + 86400), max_age=60),
        "another user": case('"uid" is not the expected', expect={"uid": "b-2"}),
        "an unbound request": case('lacks the expected field "nonce"', expect={"nonce": None}),
        "true for one": case("not the expected", {"uid": True}, sign({"uid": True}), expect={"uid": 1}),
        "plain text has no fields": case("lacks the expected", "uid", sign("uid"), expect={"uid": "uid"}),
    }


def _of_public_keys():
    genuine, point = signed(REQUEST, PRIVATE_KEY), base64.urlsafe_b64decode(JWK["x"] + "=")
    raw = bytes.fromhex(genuine["signed"])
    unreduced = raw[:32] + (int.from_bytes(raw[32:], "little") + _ORDER).to_bytes(32, "little")
    forger, of_rsa = PrivateKey("11" * 32), {"kty": "RSA", "kid": JWK["kid"], "n": "AQAB", "e": "AQAB"}

    def case(cause, reply=genuine, **options):
        return cause, (REQUEST, reply, ROUND | {"jwks": JWKS} | options)

    def with_mac(secret, hash="sha256", **changes):
        reply = genuine | changes
        return reply | {"signed": hmac.new(secret, message_of(REQUEST, reply), hash).hexdigest()}

    cases = {
        "beside a secret": case(None, secret=SECRET),
        "an HMAC, where a secret is given too": case(None, signed(REQUEST), secret=SECRET),
        "among keys of other types": case(None, jwks={"keys": [of_rsa, JWK]}),
        "an HMAC, where only a JWKS is given": case("unknown key", signed(REQUEST)),
        "our own HMAC under the public key's id": case("another scheme", with_mac(SECRET.encode()), secret=SECRET),
        "a signature under the secret's id": case(
            "another scheme", signed(REQUEST, PRIVATE_KEY, key_id=Key(SECRET).id), secret=SECRET
        ),
        "a reply that brings its own key": case("unknown key", signed(REQUEST, forger, jwks=jwks_of([forger]))),
        "a second spelling of the signature": case("does not match", genuine | {"signed": unreduced.hex()}),
    }
    for form, secret in {"bytes": point, "hex": point.hex().encode(), "base64url": JWK["x"].encode()}.items():
        own_id = hmac.new(secret, b"key_id", "sha256").hexdigest()[:8]
        name = f"an HMAC with the public key's {form} as its secret"
        cases[name] = case("another scheme", with_mac(secret))
        cases[f"{name}, that names its scheme"] = case("another scheme", with_mac(secret, alg="HS256"))
        cases[f"{name}, of a signature's length"] = case("does not match", with_mac(secret, "sha512"))
        cases[f"{name}, under that secret's id"] = case("unknown key", with_mac(secret, key_id=own_id))
    return cases


BY_HMAC = _of_any_scheme(Key(SECRET), Key("guess"))
BY_ED25519 = _of_any_scheme(PRIVATE_KEY, PrivateKey("22" * 32)) | _of_public_keys()


def check_verdicts(cases, verdicts):
    """JavaScript's, one for each of `cases`."""
    for (name, (cause, _)), verdict in zip(cases.items(), verdicts, strict=True):
        assert verdict is None if cause is None else verdict.startswith("refused") and cause in verdict, (name, verdict)
