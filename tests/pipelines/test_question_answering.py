"""Question answering against a plain decoding of transformers' logits, and against Captum."""

import hashlib
from itertools import pairwise

import numpy as np
import pytest
import torch
from captum.attr import LayerIntegratedGradients
from hypothesis import given, settings, strategies as st

from shared.build.rounds import build
from shared.models.tokenizer import Pieces
from shared.models.tokens import Tokens
from shared.models.windows import windows
from shared.pipelines.question_answering import squad
from shared.pipelines.question_answering.answers import best_answer
from shared.verification import verify, verify_dynabench
from tests.support.checkpoints import WORDS, Reference
from tests.support.projects import SECRET, add_round, ask, ask_all, open_round
from tests.support.servers import roundserve, serving
from tests.support.strategies import awkward_text, bodies

LENGTH = 48
QUESTION = "Where is the key?"
SHORT = {"context": "The key is in the shed.", "hypothesis": QUESTION}
LONG = " ".join(np.random.default_rng(0).choice(WORDS, 300))


def open_qa(project, name, source, **keys):
    return open_round(add_round(project, name, source, **{"mode": "question_answering", "my_task_id": 2} | keys))


@pytest.fixture(scope="module", params=["bert", "roberta", "xlm-roberta"])
def family(request, module_project, checkpoint):
    source = checkpoint(request.param, "span")
    return open_qa(module_project, f"{request.param}/r1", source, max_length=LENGTH), Reference(source, "span")


@pytest.fixture(scope="module")
def service(module_project, checkpoint):
    keys = {"max_length": LENGTH, "signature": "dynabench-sha1", "limits": {"tokens": 320}}
    return open_qa(module_project, "qa/r2", checkpoint("bert", "span"), **keys)


def plainly(reference, question, context):
    """Every span of every one of transformers' own windows: the best, its window and its positions."""
    tokenizer, spans = reference.tokenizer, []
    room = LENGTH - len(tokenizer(question, "a")["input_ids"]) + 1
    options = {"truncation": "only_second", "max_length": LENGTH, "stride": room // 4}
    for window in tokenizer(question, context, return_overflowing_tokens=True, **options).encodings:
        segments = torch.tensor([window.type_ids]).clamp(max=reference.model.config.type_vocab_size - 1)
        inputs = {"input_ids": torch.tensor([window.ids]), "token_type_ids": segments}
        with torch.no_grad():
            starts, ends = (logits[0].numpy() for logits in reference.model(**inputs)[:2])
        own = [at for at, source in enumerate(window.sequence_ids) if source == 1]
        total = np.exp(starts[[0, *own]]).sum() * np.exp(ends[[0, *own]]).sum()
        visible = [at for at in own if context[slice(*window.offsets[at])].strip()]
        for first, last in ((first, last) for first in visible for last in visible if 0 <= last - first < 30):
            text = context[window.offsets[first][0] : window.offsets[last][1]].strip()
            spans.append((np.exp(starts[first] + ends[last]), total, text, inputs, window, first, last))
    power, total, text, *place = max(spans, key=lambda span: span[0])
    return text, power / total, *place


@pytest.mark.parametrize("context", [SHORT["context"], "🌧 The\u0010 key is in  the shed.", "  crème\n\n很好 ", LONG])
def test_the_answer_is_the_best_span_of_all_windows_and_a_slice_of_the_passage(family, context):
    service, reference = family
    request = {"context": context, "question": QUESTION}
    text, prob, *_ = plainly(reference, QUESTION, context)

    reply = ask(service, request)

    assert context[reply["start"] : reply["end"]] == reply["text"] == text != ""
    assert reply["prob"] == pytest.approx(prob, rel=1e-3)
    assert reply["truncated"] is False
    assert "eval_f1" not in reply
    verify(request, reply, task=service.record.task, round_id=1, secret=SECRET)


def test_insights_are_captums_on_the_window_that_holds_the_answer(family):
    service, reference = family
    text, _, inputs, window, *positions = plainly(reference, QUESTION, LONG)
    ids, segments = inputs.values()
    baseline = torch.where(torch.tensor(window.special_tokens_mask) == 1, ids, reference.tokenizer.pad_token_id)
    captum = LayerIntegratedGradients(
        lambda ids, segments, output: reference.model(ids, token_type_ids=segments)[output],
        reference.model.base_model.embeddings,
    )
    request = {"context": LONG, "question": QUESTION, "steps": 8, "compute_end_importances": True}

    reply = ask(service, request, explain=True)

    for output, (name, spans) in enumerate([("start_importances", "spans"), ("end_importances", "end_spans")]):
        options = {"target": positions[output], "additional_forward_args": (segments, output), "n_steps": 8}
        expected = captum.attribute(ids, baseline, **options).sum(-1)[0].detach()
        np.testing.assert_allclose(reply[name], expected / expected.norm(), atol=1e-3)
        of_words = np.array(reply[name])[np.array(window.special_tokens_mask) == 0]
        assert sum(span["importance"] for span in reply[spans]) == pytest.approx(of_words.sum(), abs=1e-4)
    assert reply["text"] == text
    assert 0 < reply["window"]["start"] <= reply["start"] < reply["end"] <= reply["window"]["end"]
    assert len(reply["words"]) == len(window.ids)
    assert all(request[span["field"]][span["start"] : span["end"]] == span["text"] for span in reply["spans"])
    assert "signed" not in reply


def test_end_importances_are_left_out_unless_asked_for(service):
    reply = ask(service, SHORT | {"insight": True})
    assert reply["end_importances"] == reply["end_spans"] == []
    assert np.linalg.norm(reply["start_importances"]) == pytest.approx(1)


def test_a_question_is_cut_only_when_it_would_crowd_out_the_passage(service):
    assert ask(service, {"context": "the shed", "question": "key " * 40})["truncated"] is False
    cut = ask(service, {"context": LONG[:400], "question": "key " * 40})
    whole = ask(service, {"context": LONG[:400], "question": "key " * 22})
    assert (cut["truncated"], whole["truncated"]) == (True, False)
    assert (cut["start"], cut["end"], cut["prob"]) == (whole["start"], whole["end"], whole["prob"])


def test_the_token_limit_counts_each_token_once_however_windows_overlap(service):
    ask(service, {"context": LONG, "question": "key " * 20})
    assert "320 tokens" in ask(service, {"context": LONG, "question": "key " * 21}, 413)["message"]


@pytest.mark.parametrize(
    ("body", "status", "named"),
    [
        ({}, 422, '"hypothesis", "context"'),
        ([SHORT], 422, "JSON object"),
        (SHORT | {"context": " "}, 422, '"context"'),
        (SHORT | {"context": "\u200b"}, 422, '"context"'),
        (SHORT | {"context": "ab" * 1_000_000}, 413, '"context"'),
        (SHORT | {"question": "Who?"}, 422, '"question"'),
        (SHORT | {"answer": 7}, 422, '"answer"'),
        (SHORT | {"answer": ["shed", None]}, 422, '"answer[1]"'),
        (SHORT | {"insight": "false"}, 422, '"insight"'),
        (SHORT | {"insight": True, "compute_end_importances": "no"}, 422, '"compute_end_importances"'),
        (SHORT | {"parameters": {"top_k": 2}}, 422, '"top_k"'),
    ],
)
def test_a_bad_request_names_its_field_and_spares_its_batch_mates(service, body, status, named):
    (_, before), (found, error), (_, after) = ask_all(service, [SHORT, body, SHORT | {"context": LONG}])
    assert found == status
    assert named in error["message"]
    assert before["prob"] == pytest.approx(ask(service, SHORT)["prob"], abs=1e-5)
    assert after["text"] == ask(service, SHORT | {"context": LONG})["text"]


OPTIONS = {"answer": awkward_text | st.lists(awkward_text, max_size=2), "insight": st.booleans()}


@settings(derandomize=True, deadline=None, max_examples=60)
@given(bodies({"context": awkward_text, "question": awkward_text, "steps": st.just(1)}, OPTIONS))
def test_any_json_gets_a_right_answer_or_a_4xx(family, body):
    service, _ = family
    ((status, reply),) = ask_all(service, [body])
    assert status in (200, 400, 413, 422), reply
    if status == 200:
        assert body["context"][reply["start"] : reply["end"]] == reply["text"] == reply["text"].strip() != ""
        assert 0 < reply["prob"] <= 1
        if body.get("insight"):
            assert len(reply["words"]) == len(reply["start_importances"])
            assert all(body[span["field"]][span["start"] : span["end"]] == span["text"] for span in reply["spans"])
        else:
            verify(body, reply, task=service.record.task, round_id=1, secret=SECRET)


def test_dynabench_signs_the_verdict_and_the_texts_as_sent(service):
    request = {"context": " blue cup pebble\n", "hypothesis": f"{QUESTION} "}
    text = ask(service, request)["text"]
    for answer, correct in [(text.upper(), True), ("elsewhere", False)]:
        reply = ask(service, request | {"answer": answer})
        assert (reply["eval_f1"], reply["eval_exact"], reply["model_is_correct"]) == (correct, correct, correct)
        message = f"{correct}|{text} blue cup pebble\n{QUESTION} 22{SECRET}"
        assert reply["signed"] == hashlib.sha1(message.encode()).hexdigest()
        verify_dynabench(request, reply, task_id=2, round_id=2, mode="question_answering", secret=SECRET)


@pytest.mark.parametrize(
    ("found", "accepted", "expected"),
    [
        ("The  Shed.", ["a shed"], (1, 1, True)),
        ("in the old shed", ["shed"], (0.5, 0, True)),
        ("one two three four", ["four"], (0.4, 0, False)),
        ("tea tea", ["tea", "no"], (2 / 3, 0, True)),
        ("theatre", ["atre"], (0, 0, False)),
        ("", [""], (1, 1, True)),
        ("", ["shed"], (0, 0, False)),
    ],
)
def test_squad_measures(found, accepted, expected):
    assert tuple(squad.evaluate(found, accepted).values()) == expected


def decode(*logits, longest=30, may_abstain=False):
    """Each window is [CLS] question [SEP] and the passage "a b", with its space as a token."""
    window = Tokens([0] * 6, [0] * 6, [(0, 0), (0, 3), (0, 0), (0, 1), (1, 2), (2, 3)], [None, 0, None, 1, 1, 1])
    arrays = [np.array(each, np.float32).T for each in logits]
    return best_answer("a b", [window] * len(logits), arrays, longest=longest, may_abstain=may_abstain).bounds("a b")


def test_an_answer_runs_forwards_within_its_length_and_is_never_the_question_or_a_space():
    assert decode([[9, 9, 9, 2, 9, 1], [9, 9, 9, 0, 9, 3]]) == (0, 3)
    assert decode([[9, 9, 9, 2, 9, 1], [9, 9, 9, 0, 9, 3]], longest=2) == (2, 3)
    assert decode([[0, 0, 0, 1, 0, 5], [0, 0, 0, 5, 0, 0]]) == (0, 1)


def test_no_answer_needs_the_setting_and_the_agreement_of_every_window():
    nothing, something = [[5, 0, 0, 1, 0, 0]] * 2, [[0, 0, 0, 0, 0, 2]] * 2
    assert decode(nothing) == (0, 1)
    assert decode(nothing, nothing, may_abstain=True) == (0, 0)
    assert decode(nothing, something, may_abstain=True) == (2, 3)


@settings(derandomize=True, deadline=None)
@given(st.integers(0, 200), st.integers(1, 40), st.floats(0, 0.5))
def test_windows_cover_every_token_at_most_twice_and_each_adds_some(length, size, overlap):
    parts = [part.ids for part in windows(Pieces(list(range(length)), [(0, 0)] * length), size, overlap)]
    read = [number for part in parts for number in part]
    assert set(read) == set(range(length))
    assert len(read) <= 2 * length
    assert max(map(len, parts)) <= size
    for before, after in pairwise(parts):
        assert len(set(before) & set(after)) == int(size * overlap)
        assert after[-1] > before[-1]


@pytest.mark.server
def test_two_rounds_serve_side_by_side_and_the_terminal_shows_their_answers(project, checkpoint):
    for name in ("qa/r1", "qa/r2"):
        build(add_round(project, name, checkpoint("bert", "span"), mode="question_answering", max_length=LENGTH))

    with serving(project, "qa/r1", "qa/r2") as server:
        older, newest = (server.ask(f"/predictions/{name}", SHORT | {"context": LONG}) for name in ("qa/r1", "qa"))
        predicted, explained = (
            roundserve(project.root, command, "qa", QUESTION, "--context", LONG, NO_COLOR="1").stdout
            for command in ("predict", "explain")
        )

    assert (older["round_id"], newest["round_id"]) == (1, 2)
    assert predicted.startswith(f"{newest['text']}\nCharacters {newest['start']} to {newest['end']}")
    assert explained.startswith(newest["text"])
    assert "+ for this start" in explained


@pytest.mark.checkpoint
def test_a_real_model_finds_an_answer_in_the_last_line_and_can_abstain(project):
    service = open_qa(project, "qa/r2", "deepset/roberta-base-squad2", max_length=384, allow_no_answer=True)
    filler = "Rain fell on the hills all week, and the river rose a little every day.\n" * 85
    rainy = "🌧 The\u0010 key is in  the shed."

    late, odd, none = (
        ask(service, {"context": context, "question": QUESTION, "answer": answer})
        for context, answer in [(filler + SHORT["context"], "in the shed"), (rainy, "in the shed"), (filler[:200], "")]
    )

    assert late["start"] > len(filler)
    assert (filler + SHORT["context"])[late["start"] : late["end"]] == late["text"]
    assert rainy[odd["start"] : odd["end"]] == odd["text"]
    assert (none["text"], none["start"], none["end"]) == ("", 0, 0)
    assert all(reply["model_is_correct"] for reply in (late, odd, none))


@pytest.mark.parametrize("name", ["e\u0301", "\u00e9"])
def test_an_answer_keeps_its_accent_however_that_is_written(service, name):
    reply = ask(service, {"context": name, "question": "Who?", "answer": "\u00e9"})
    assert (reply["text"], reply["eval_f1"], reply["model_is_correct"]) == (name, 1, True)


@pytest.mark.parametrize(("passage", "part"), [("a 👩\u200d🚀 b", (4, 5)), ("a 🇫🇷 b", (2, 3)), ("a कि b", (2, 3))])
def test_an_answer_never_splits_a_grapheme(passage, part):
    window = Tokens([0, 1], [0, 1], [(0, 0), part], [None, 1])
    answer = best_answer(passage, [window], [np.zeros((2, 2), np.float32)], longest=1, may_abstain=False)
    assert answer.bounds(passage) == (2, len(passage) - 2)
