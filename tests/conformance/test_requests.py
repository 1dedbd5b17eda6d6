"""Routes, bodies, errors and limits."""

import gzip
from concurrent.futures import ThreadPoolExecutor

import pytest

from .hosts import JSON, encode
from .rounds import EXAMPLES, LIMITS

TEXT_FIELDS = {"sentiment": "hypothesis", "nli": "context", "qa": "context", "embed": "sentences", "entities": "text"}
TEXT_FIELDS |= {"rerank": "query", "topics": "text", "ner": "text", "sparse": "sentences"}
LIST_FIELDS = {"sentiment": "inputs", "embed": "sentences", "entities": "text"}
SENTIMENT = EXAMPLES["sentiment"]


def with_text(task, text):
    return EXAMPLES[task] | {TEXT_FIELDS[task]: text}


def test_a_task_alone_means_its_newest_round(host, references):
    for path, name in {"sentiment": "r2", "sentiment/r1": "r1", "sentiment/r2": "r2"}.items():
        reply = host.ask(path, SENTIMENT)
        assert f"r{reply['round_id']}" == name
        assert reply["prob"] == pytest.approx(references[f"sentiment/{name}"].prob(SENTIMENT["hypothesis"]), abs=1e-5)


@pytest.mark.parametrize("path", ["nothing", "sentiment/r9", "sentiment/r2/v1/embeddings", "embed/r1/v2/other"])
def test_what_is_not_served_is_404(routed_host, path):
    reply = routed_host.ask(path, SENTIMENT, 404)
    assert reply.get("error", reply)["message"]


@pytest.mark.parametrize(
    ("body", "options"),
    [
        ('{"text": "crème brûlée"}', {}),
        ('\ufeff{"text": "crème brûlée"}', {}),
        ('{"text": "crème brûlée"}', {"content_type": "application/json; charset=utf-8"}),
        (' {"text": "crème brûlée"}', {"content_type": "text/plain"}),
        ('{"text": "crème brûlée"}', {"content_type": None}),
        ('"crème brûlée"', {}),
        ("crème brûlée", {"content_type": "text/plain"}),
        ("\ufeffcrème brûlée", {"content_type": None, "method": "PUT"}),
    ],
)
def test_each_way_to_send_a_text_gives_the_same_answer(raw_host, references, body, options):
    expected = references["sentiment/r2"].prob("crème brûlée")
    assert raw_host.ask("sentiment", body.encode(), **options)["prob"] == pytest.approx(expected, abs=1e-5)


@pytest.mark.parametrize("task", ["embed", "entities"])
def test_a_body_that_is_no_json_object_is_the_text(raw_host, task):
    text = "{the Blue Shed"
    assert raw_host.ask(task, text.encode(), content_type="text/plain") == raw_host.ask(task, with_text(task, text))


@pytest.mark.parametrize(
    ("task", "body", "content_type", "named"),
    [
        ("sentiment", b'{"hypothesis": "a"', JSON, "JSON"),
        ("sentiment", b"", JSON, "JSON"),
        ("sentiment", b'{"hypothesis": NaN}', JSON, "JSON"),
        ("sentiment", b'{"hypothesis": "caf\xe9"}', JSON, "UTF-8"),
        ("sentiment", b"caf\xe9", "text/plain", "UTF-8"),
        ("sentiment", "tea".encode("utf-16-le"), "text/plain; charset=UTF-16LE", "utf-16le"),
        ("qa", encode(EXAMPLES["qa"]).decode().encode("utf-16-le"), f"{JSON}; charset=UTF-16LE", "utf-16le"),
        pytest.param("embed", gzip.compress(b"{}"), JSON, "gzipped", id="gzip"),
        pytest.param("sentiment", b'{"text": "a", "x": %s}' % (b"1" * 5000), JSON, "send it as a string", id="digits"),
        ("sentiment", encode(SENTIMENT), "application/x-www-form-urlencoded", "Content-Type: application/json"),
        ("nli", b"No cup is blue.", "text/plain", "JSON object"),
        ("qa", b"Where is the key?", "text/plain", "JSON object"),
    ],
)
def test_an_unreadable_body_is_400(raw_host, task, body, content_type, named):
    assert named in raw_host.refusal(task, body, 400, content_type=content_type)


@pytest.mark.parametrize("task", EXAMPLES)
def test_unknown_fields_are_allowed_but_unknown_parameters_are_not(host, task):
    assert host.ask(task, EXAMPLES[task] | {"uid": "u-1", "model_url": None})
    assert "colour" in host.refusal(task, EXAMPLES[task] | {"parameters": {"colour": 1}}, 422)


@pytest.mark.parametrize("task", EXAMPLES)
def test_a_missing_empty_or_ill_typed_text_is_422_and_named(host, task):
    field = TEXT_FIELDS[task]
    missing = {name: value for name, value in EXAMPLES[task].items() if name != field} | {"uid": 1}
    for body in (missing, *(with_text(task, value) for value in ("", "  ", 7, None, {}, [], "tea \ud83c time"))):
        assert field in host.refusal(task, body, 422), body
    assert "insight" in host.refusal(task, EXAMPLES[task] | {"insight": "false"}, 422)


@pytest.mark.parametrize("task", EXAMPLES)
def test_json_that_is_no_request_is_422(host, task):
    for body in (7, None, True, [], [[]]):
        assert host.refusal(task, body, 422)


def test_an_error_is_for_its_request_alone(host, references):
    texts = ["The soup was cold.", 7, "Bad.", "tea \ud83c time"] * 4
    with ThreadPoolExecutor(len(texts)) as pool:
        answers = list(pool.map(lambda text: host.send("/predictions/sentiment", encode({"hypothesis": text})), texts))
    assert [answer.status for answer in answers] == [200, 422] * 8
    for text, answer in zip(texts[::2], answers[::2], strict=True):
        assert answer.reply["prob"] == pytest.approx(references["sentiment/r2"].prob(text), abs=1e-5)


def assert_limit(host, task, name, body_of):
    """`body_of(n)` is a request that measures n against the limit."""
    assert host.ask(task, body_of(LIMITS[name]))
    assert f"{LIMITS[name]:,}" in host.refusal(task, body_of(LIMITS[name] + 1), 413)


@pytest.mark.parametrize("task", EXAMPLES)
def test_the_limit_on_bytes(host, task):
    least = len(encode(EXAMPLES[task] | {"note": ""}))
    assert_limit(host, task, "body_bytes", lambda size: EXAMPLES[task] | {"note": "x" * (size - least)})


@pytest.mark.parametrize("task", EXAMPLES)
def test_the_limit_on_nesting(host, task):
    def nested(levels):
        return [nested(levels - 1)] if levels else 0

    assert_limit(host, task, "nesting", lambda levels: EXAMPLES[task] | {"note": nested(levels - 1)})


@pytest.mark.parametrize("task", EXAMPLES)
def test_the_limit_on_characters_counts_code_points(host, task):
    assert_limit(host, task, "characters", lambda count: with_text(task, "🌧 the key".ljust(count)))


@pytest.mark.parametrize("task", LIST_FIELDS)
def test_the_limit_on_texts(host, task):
    assert_limit(host, task, "texts", lambda count: {LIST_FIELDS[task]: ["tea"] * count})


@pytest.mark.parametrize("task", ["sentiment", "embed"])
def test_the_limit_on_tokens_counts_what_the_model_reads(host, task):
    # Each "a" is a token, and each text has two special ones.
    assert_limit(host, task, "tokens", lambda count: {LIST_FIELDS[task]: ["a " * 48] * 3 + ["a " * (count - 152)]})


def test_the_limit_on_tokens_counts_the_whole_of_a_text_that_is_read_in_windows(host):
    assert_limit(host, "qa", "tokens", lambda count: {"question": "a", "context": "a " * (count - 1)})
    assert_limit(host, "entities", "tokens", lambda count: {"text": "a " * count})


@pytest.mark.parametrize(
    ("task", "body_of"),
    [
        ("sentiment", lambda texts: {"inputs": texts}),
        ("nli", lambda texts: {"inputs": [{"text": each, "text_pair": "a"} for each in texts]}),
        ("embed", lambda texts: {"sentences": texts}),
        ("sparse", lambda texts: {"inputs": texts}),
        ("rerank", lambda texts: {"query": "a", "documents": texts}),
        ("topics", lambda texts: {"inputs": texts, "parameters": {"candidate_labels": ["soup", "film"]}}),
        ("qa", lambda texts: {"question": " ".join(texts), "context": "a " * 60}),
    ],
)
def test_a_header_counts_the_texts_that_were_cut(routed_host, task, body_of):
    asked = (encode(body_of(texts)) for texts in (["tea"], ["tea", "a " * 70]))
    whole, cut = (routed_host.headers_for(f"/predictions/{task}", body, {}) for body in asked)
    assert (whole.get("X-Truncated"), cut.get("X-Truncated")) == (None, "1")


def test_a_request_id_comes_back(routed_host):
    for body, status in ((SENTIMENT, 200), ({}, 422)):
        headers = routed_host.headers_for("/predictions/sentiment", encode(body), {"X-Request-Id": f"a {status}"})
        assert headers.get("X-Client-Request-Id", headers["X-Request-Id"]) == f"a_{status}"
    made = {
        routed_host.headers_for(path, b"{}", {})["X-Request-Id"]
        for path in ("/predictions/sentiment", "/predictions/no")
    }
    assert len(made) == 2
