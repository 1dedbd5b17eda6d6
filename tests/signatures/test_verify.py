"""Python and JavaScript accept and refuse the same replies."""

import json
from datetime import timedelta
from decimal import Decimal

import numpy as np
import pytest
from hypothesis import assume, given, settings, strategies as st

from shared import VerificationError, generate_response_signature, verify, verify_dynabench
from shared.errors import ConfigError
from shared.keys import Key, jwks_of
from shared.signing import canonical, message_of

from .cases import JWKS, PRIVATE_KEY, REPLY, REQUEST, SECRET, VECTORS, node, signed, verify_in_node
from .tampering import BY_ED25519, BY_HMAC, JWK, ROUND, check_verdicts, without

EXPECTED = {"task": "hs", "round_id": 4, "secret": SECRET}
CASES = {
    f"{scheme}: {name}": case
    for scheme, cases in (("hmac", BY_HMAC), ("ed25519", BY_ED25519))
    for name, case in cases.items()
}


@pytest.mark.parametrize("vector", VECTORS["hmac-sha256"])
def test_the_worked_examples(vector):
    request, reply = vector["request"], vector["reply"]
    ids, parts = [reply["task_id"], reply["round_id"]], [request, without(reply, "signed")]
    assert canonical([*ids, *parts]).decode() == vector["message"]
    assert generate_response_signature(*ids, SECRET, parts) == reply["signed"]
    assert Key(SECRET).id == reply["key_id"]
    options = {"task": reply["task"], "round_id": reply["round_id"], "secret": SECRET}
    assert verify(request, reply, **options) is reply
    assert verify_in_node([(request, reply, options)]) == [None]


@pytest.mark.parametrize(
    ("vector", "mode"),
    list(zip(VECTORS["dynabench-sha1"], ["sequence_classification", "nli", "question_answering"])),  # noqa: B905
)
def test_the_worked_dynabench_examples(vector, mode):
    options = {"task_id": vector["task_id"], "round_id": vector["round_id"], "mode": mode, "secret": SECRET}
    assert verify_dynabench(vector, vector, **options) is vector
    for change in ({"round_id": 9}, {"task_id": 9}, {"secret": "guess"}):
        with pytest.raises(VerificationError, match="does not match"):
            verify_dynabench(vector, vector, **options | change)
    with pytest.raises(VerificationError, match="does not match"):
        verify_dynabench(vector | {"hypothesis": "Changed"}, vector, **options)
    with pytest.raises(VerificationError, match="shape"):
        verify_dynabench({}, vector, **options)


def test_a_question_that_an_older_archive_signed_stripped_still_verifies():
    vector = VECTORS["dynabench-sha1"][2]
    options = {"task_id": 2, "round_id": 2, "mode": "question_answering", "secret": SECRET}
    assert verify_dynabench(vector | {"hypothesis": vector["hypothesis"] + " "}, vector, **options) is vector


@pytest.mark.parametrize("vector", VECTORS["ed25519"])
def test_the_worked_ed25519_examples(vector):
    """The openssl command signed them, with the key of RFC 8037's appendix A."""
    request, reply = vector["request"], vector["reply"]
    assert JWK["x"] == "11qYAYKxCrfVS_7TyWQHOg7hcvPapiMlrwIaaPcHURo"
    assert (jwks_of([PRIVATE_KEY]), PRIVATE_KEY.id) == (JWKS, reply["key_id"])
    assert message_of(request, reply).decode() == vector["message"]
    assert PRIVATE_KEY.sign(vector["message"].encode()) == reply["signed"]
    assert verify(request, reply, task=reply["task"], round_id=reply["round_id"], jwks=JWKS) is reply


@pytest.mark.parametrize("name", [name for name, (cause, _) in CASES.items() if cause is None])
def test_accepted(name):
    _, (request, reply, options) = CASES[name]
    assert verify(request, reply, **options) is reply


@pytest.mark.parametrize("name", [name for name, (cause, _) in CASES.items() if cause is not None])
def test_refused(name):
    cause, (request, reply, options) = CASES[name]
    with pytest.raises(VerificationError) as refusal:
        verify(request, reply, **options)
    assert cause in str(refusal.value)
    assert SECRET not in str(refusal.value)


@pytest.mark.parametrize("function", ["verify", "verifyAsync"])
def test_javascript_gives_the_same_verdicts(function):
    check_verdicts(CASES, verify_in_node([arguments for _, arguments in CASES.values()], function))


def test_an_older_node_still_verifies_hmacs_at_once():
    """With secrets and messages of every length around SHA-256's blocks."""
    cases = dict(BY_HMAC)
    for length in range(1, 140):
        text = "é" * (length // 2) + "a" * (length % 2)
        cases[length] = None, (text, signed(text, text), ROUND | {"secret": text})
    by_public_key = (REQUEST, signed(REQUEST, PRIVATE_KEY), ROUND | {"jwks": JWKS})
    asked = [*(arguments for _, arguments in cases.values()), by_public_key]
    *verdicts, last = verify_in_node(asked, before="delete process.getBuiltinModule;")
    check_verdicts(cases, verdicts)
    assert "needs verifyAsync" in last


def test_a_faulty_jwks_is_an_error_that_names_its_fault():
    faulty = [
        ("parsed", json.dumps(JWKS)),
        ("parsed", JWK),
        ("parsed", {"keys": [JWK["x"]]}),
        ("no Ed25519 key", {"keys": []}),
        ("no Ed25519 key", {"keys": [JWK | {"crv": "X25519"}, JWK | {"use": "enc"}, JWK | {"kty": "oct"}]}),
        ("private key", {"keys": [JWK | {"d": "hunter2"}]}),
        ('needs a "kid"', {"keys": [without(JWK, "kid")]}),
        ("32 bytes", {"keys": [JWK | {"x": JWK["x"][1:]}]}),
    ]
    cases = [(REQUEST, signed(REQUEST, PRIVATE_KEY), ROUND | {"jwks": jwks}) for _, jwks in faulty]
    for (cause, _), (request, reply, options), verdict in zip(faulty, cases, verify_in_node(cases), strict=True):
        with pytest.raises(ConfigError, match=cause):
            verify(request, reply, **options)
        assert verdict.startswith("TypeError") and cause in verdict


def test_a_jwks_shuts_out_the_secrets_of_this_machine(monkeypatch):
    monkeypatch.setenv("ROUNDSERVE_SECRET", SECRET)
    assert verify(REQUEST, REPLY, **ROUND) is REPLY
    with pytest.raises(VerificationError, match="unknown key"):
        verify(REQUEST, REPLY, **ROUND, jwks=JWKS)


@pytest.mark.parametrize("options", [{"secret": ""}, {"secret": []}, {"model": ""}])
def test_an_option_that_would_check_nothing_is_an_error(options):
    with pytest.raises(ConfigError):
        verify(REQUEST, REPLY, **EXPECTED | options)
    assert verify_in_node([(REQUEST, REPLY, EXPECTED | options)])[0].startswith("TypeError")


@pytest.mark.parametrize(
    ("name", "value"),
    [
        *(("round_id", each) for each in ([1, 2], "r4")),
        *(("secret", each) for each in (b"bytes", 7)),
        *{"task": ["hs"], "task_id": "5", "max_age": timedelta(minutes=5), "expect": ["uid"], "model": 10**12}.items(),
    ],
)
def test_an_option_of_the_wrong_type_is_named(name, value):
    with pytest.raises(ConfigError, match=f"`{name}` must be"):
        verify(REQUEST, REPLY, **EXPECTED | {name: value})


def test_a_round_may_be_any_kind_of_number_but_dynabench_needs_one():
    assert all(verify(REQUEST, REPLY, **EXPECTED | {"round_id": each}) for each in (4.0, Decimal(4), np.int64(4)))
    with pytest.raises(ConfigError, match="`round_id` must be one number"):
        verify_dynabench(REQUEST, REPLY, task_id=5, round_id=[1, 2], mode="nli", secret=SECRET)


def test_javascript_refuses_missing_and_misspelt_options():
    faulty = [EXPECTED | {"maxage": 5}, *(without(EXPECTED, name) for name in EXPECTED)]
    assert all(each.startswith("TypeError") for each in verify_in_node([(REQUEST, REPLY, each) for each in faulty]))


SCALARS = (
    st.none()
    | st.booleans()
    | st.integers(-(2**53) + 1, 2**53 - 1)
    | st.floats(allow_nan=False, allow_infinity=False)
    | st.text(max_size=8)
)
# Code points and UTF-16 sort the last two differently, and JavaScript puts numeric names first.
NAMES = st.text(max_size=4) | st.sampled_from(["10", "9", "__proto__", "\uffff", "\U0001f600"])
VALUES = st.recursive(
    SCALARS, lambda inner: st.lists(inner, max_size=3) | st.dictionaries(NAMES, inner, max_size=3), max_leaves=6
)
REQUESTS = st.dictionaries(NAMES, VALUES, max_size=5)
SEEDED = settings(derandomize=True, database=None, deadline=None, max_examples=120)


def differ(first, second):
    """As JSON values: 1 is 1.0, and is not true."""
    if isinstance(first, dict) and isinstance(second, dict):
        return first.keys() != second.keys() or any(differ(first[name], second[name]) for name in first)
    if isinstance(first, list) and isinstance(second, list):
        return len(first) != len(second) or any(map(differ, first, second))
    return first != second or isinstance(first, bool) != isinstance(second, bool)


@SEEDED
@given(REQUESTS, st.sampled_from([SECRET, PRIVATE_KEY]), st.data())
def test_any_change_fails(request, key, data):
    parts = [dict(request), signed(request, key)]
    verify(*parts, **EXPECTED, jwks=JWKS)
    part = parts[data.draw(st.integers(0, 1))]
    before = dict(part)
    name = data.draw(st.sampled_from([*part, "added"]))
    if data.draw(st.booleans()):
        part[name] = data.draw(VALUES)
    else:
        part.pop(name, None)
    assume(differ(before, part))
    with pytest.raises(VerificationError):
        verify(*parts, **EXPECTED, jwks=JWKS)


def test_python_and_javascript_agree_on_any_request():
    requests = []

    @SEEDED
    @given(REQUESTS)
    def collect(request):
        requests.append(request)

    collect()
    cases = [(each, signed(each, key), EXPECTED | {"jwks": JWKS}) for each in requests for key in (SECRET, PRIVATE_KEY)]
    assert verify_in_node(cases) == [None] * len(cases)
    changed = [({"was": request}, reply, options) for request, reply, options in cases]
    assert all("does not match" in verdict for verdict in verify_in_node(changed))
    rewrite = 'import fs from "node:fs"; console.log(JSON.stringify(JSON.parse(fs.readFileSync(0, "utf8"))))'
    for request, reply, options in json.loads(node(rewrite, cases)):
        verify(request, reply, **options)
