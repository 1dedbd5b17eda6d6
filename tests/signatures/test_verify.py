"""Python and JavaScript accept and refuse the same replies."""

import json
import time
from datetime import timedelta
from decimal import Decimal

import numpy as np
import pytest
from hypothesis import assume, given, settings, strategies as st

from shared import VerificationError, generate_response_signature, verify, verify_dynabench
from shared.errors import ConfigError
from shared.keys import Key
from shared.signing import canonical

from .cases import REPLY, REQUEST, SECRET, VECTORS, node, signed, verify_in_node

EXPECTED = {"task": "hs", "round_id": 4, "secret": SECRET}
NOW = int(time.time())


def without(values, name):
    return {key: value for key, value in values.items() if key != name}


def case(cause, request=REQUEST, reply=REPLY, **options):
    return cause, (request, reply, EXPECTED | options)


ACCEPTED = {
    "keys in another order": case(None, dict(reversed(REQUEST.items())), dict(reversed(REPLY.items()))),
    "numbers written otherwise": case(None, reply=REPLY | {"prob": [1, 0.0000001], "round_id": 4.0}),
    "any round": case(None, round_id=None),
    "an older secret": case(None, secret=["newer", SECRET]),
    "plain text": case(None, "tea time", signed("tea time")),
    "a field named __proto__": case(None, {"__proto__": {"a": 1}}, signed({"__proto__": {"a": 1}})),
    "every check": case(
        None,
        reply=signed(REQUEST, issued_at=NOW),
        max_age=3600,
        expect={"uid": "a-17"},
        task_id=5,
        model="0123456789ab",
    ),
}
REFUSED = {
    "text changed": case("does not match", REQUEST | {"hypothesis": "Nice"}),
    "text normalised": case("does not match", REQUEST | {"hypothesis": REQUEST["hypothesis"].replace("è", "e\u0300")}),
    "text moved between fields": case("does not match", {"a": "x", "b": "yz"}, signed({"a": "xy", "b": "z"})),
    "request field added": case("does not match", REQUEST | {"admin": True}),
    "request field removed": case("does not match", without(REQUEST, "uid")),
    "label changed": case("does not match", reply=REPLY | {"label": "hate"}),
    "labels swapped": case("does not match", reply=REPLY | {"labels": ["hate", "nothate"]}),
    "probability nudged": case("does not match", reply=REPLY | {"prob": [1.0, 1.0000000000000001e-07]}),
    "false for zero": case("does not match", reply=REPLY | {"truncated": 0}),
    "reply field added": case("does not match", reply=REPLY | {"bonus": 1}),
    "reply field removed": case("does not match", reply=without(REPLY, "truncated")),
    "date refreshed": case("does not match", reply=REPLY | {"issued_at": REPLY["issued_at"] + 1}),
    "round relabelled": case("does not match", reply=REPLY | {"round_id": 2}, round_id=2),
    "task relabelled": case("does not match", reply=REPLY | {"task": "nli"}, task="nli"),
    "model relabelled": case("does not match", reply=REPLY | {"model": "f" * 16}),
    "forged under our key id": case("does not match", reply=signed(REQUEST, "guess", key_id=REPLY["key_id"])),
    "another secret": case("unknown key", reply=signed(REQUEST, "guess")),
    "signature removed": case("not signed", reply=without(REPLY, "signed")),
    "signature null": case("not signed", reply=REPLY | {"signed": None}),
    "signature empty": case("64 hex digits", reply=REPLY | {"signed": ""}),
    "signature cut": case("64 hex digits", reply=REPLY | {"signed": REPLY["signed"][:-1]}),
    "signature not ASCII": case("64 hex digits", reply=REPLY | {"signed": "é" * 64}),
    "signature in capitals": case("", reply=REPLY | {"signed": REPLY["signed"].upper()}),
    "the weaker scheme": case("another scheme", reply=REPLY | {"signed": VECTORS["dynabench-sha1"][0]["signed"]}),
    "round as text": case("not signed", reply=REPLY | {"round_id": "4"}),
    "a bulk reply": case("not a JSON object", reply=[[{"label": "hate", "score": 1}]]),
    "a lone surrogate": case("no server signs", {"text": "\ud83c"}, signed({"text": "\ufffd"})),
    "from another round": case("from hs/r4, not hs/r2", round_id=2),
    "from another task": case("from hs/r4, not nli", task="nli", round_id=None),
    "another task id": case("task id 5, not 6", task_id=6),
    "another model": case("from model 0123", model="f" * 12),
    "too old": case("past the limit of 60", reply=signed(REQUEST, issued_at=NOW - 90), max_age=60),
    "a limit of zero": case("past the limit of 0", reply=signed(REQUEST, issued_at=NOW - 1), max_age=0),
    "from the future": case("ahead", reply=signed(REQUEST, issued_at=NOW + 86400), max_age=60),
    "another user": case('"uid" is not the expected', expect={"uid": "b-2"}),
    "an unbound request": case('lacks the expected field "nonce"', expect={"nonce": None}),
    "true for one": case("not the expected", {"uid": True}, signed({"uid": True}), expect={"uid": 1}),
    "plain text has no fields": case("lacks the expected", "uid", signed("uid"), expect={"uid": "uid"}),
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


@pytest.mark.parametrize("name", ACCEPTED)
def test_accepted(name):
    _, (request, reply, options) = ACCEPTED[name]
    assert verify(request, reply, **options) is reply


@pytest.mark.parametrize("name", REFUSED)
def test_refused(name):
    cause, (request, reply, options) = REFUSED[name]
    with pytest.raises(VerificationError) as refusal:
        verify(request, reply, **options)
    assert cause in str(refusal.value)
    assert SECRET not in str(refusal.value)


def test_javascript_gives_the_same_verdicts():
    cases = ACCEPTED | REFUSED
    verdicts = verify_in_node([arguments for _, arguments in cases.values()])
    for (name, (cause, _)), verdict in zip(cases.items(), verdicts, strict=True):
        assert verdict is None if cause is None else verdict.startswith("refused") and cause in verdict, name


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
@given(REQUESTS, st.data())
def test_any_change_fails(request, data):
    parts = [dict(request), signed(request)]
    verify(*parts, **EXPECTED)
    part = parts[data.draw(st.integers(0, 1))]
    before = dict(part)
    name = data.draw(st.sampled_from([*part, "added"]))
    if data.draw(st.booleans()):
        part[name] = data.draw(VALUES)
    else:
        part.pop(name, None)
    assume(differ(before, part))
    with pytest.raises(VerificationError):
        verify(*parts, **EXPECTED)


def test_python_and_javascript_agree_on_any_request():
    requests = []

    @SEEDED
    @given(REQUESTS)
    def collect(request):
        requests.append(request)

    collect()
    cases = [(request, signed(request), EXPECTED) for request in requests]
    assert verify_in_node(cases) == [None] * len(cases)
    changed = [({"was": request}, reply, options) for request, reply, options in cases]
    assert all("does not match" in verdict for verdict in verify_in_node(changed))
    rewrite = 'import fs from "node:fs"; console.log(JSON.stringify(JSON.parse(fs.readFileSync(0, "utf8"))))'
    for request, reply, options in json.loads(node(rewrite, cases)):
        verify(request, reply, **options)
