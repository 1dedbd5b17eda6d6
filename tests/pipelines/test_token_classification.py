"""Token classification, held to transformers' pipeline."""

import functools

import numpy as np
import pytest
import torch
import transformers
from captum.attr import LayerIntegratedGradients

from shared import verify
from shared.pipelines.tags import runs_of
from tests.support.checkpoints import SENTENCES, WORDS, Reference
from tests.support.projects import add_round, ask, open_round

pytestmark = pytest.mark.filterwarnings("ignore:Tokenizer does not support real words")

TAGS = ("O", "B-PER", "I-PER", "B-LOC", "I-LOC")
TEXTS = [*SENTENCES, "(Pebbles) isn't in  sheds, e.g. Bob's."]
LONG = " ".join(f"{WORDS[at * at % len(WORDS)]}{'s' * (at % 3)}" for at in range(150))


@pytest.fixture(scope="module")
def rounds(module_project, checkpoint):
    """rounds(family, **keys) is a service and its checkpoint."""
    numbers = iter(range(1, 99))

    @functools.cache
    def make(family="bert", **keys):
        model = checkpoint(family, "token", TAGS)
        round = add_round(module_project, f"ner/r{next(numbers)}", model, mode="token_classification", **keys)
        return open_round(round), model

    return make


def theirs(model, texts, strategy="first", **options):
    """Without the spaces that some tokenizers count as part of a word."""
    found = transformers.pipeline("token-classification", str(model))(texts, aggregation_strategy=strategy, **options)
    return [
        [
            {"start": (start := text.index(word, each["start"])), "end": start + len(word), "text": word}
            | {"label": each["entity_group"], "score": pytest.approx(each["score"], abs=1e-5)}
            for each in entities
            if (word := text[each["start"] : each["end"]].strip())
        ]
        for text, entities in zip(texts, found, strict=True)
    ]


def from_bulk(entities):
    names = {"entity_group": "label", "word": "text"}
    return [{names.get(key, key): value for key, value in each.items()} for each in entities]


@pytest.mark.parametrize("family", ["bert", "roberta", "xlm-roberta"])
@pytest.mark.parametrize("strategy", ["first", "average", "max"])
def test_entities_are_the_pipelines(rounds, family, strategy):
    service, model = rounds(family)
    texts = [each for each in TEXTS if each.isascii() or family == "bert"]
    reply = ask(service, {"inputs": texts, "parameters": {"aggregation_strategy": strategy}})
    assert list(map(from_bulk, reply)) == theirs(model, texts, strategy)
    assert any(reply)


def test_the_round_names_tags_that_the_checkpoint_only_numbers(project, checkpoint):
    numbered = checkpoint("bert", "token", tuple(f"LABEL_{at}" for at in range(len(TAGS))))
    service = open_round(add_round(project, "ner/r1", numbered, mode="token_classification", labels=TAGS))
    assert list(map(from_bulk, ask(service, {"inputs": TEXTS}))) == theirs(checkpoint("bert", "token", TAGS), TEXTS)


def test_one_text_is_signed_and_each_entity_is_its_slice(rounds):
    service, model = rounds()
    for text, expected in zip(TEXTS, theirs(model, TEXTS), strict=True):
        reply = verify({"text": text}, ask(service, {"text": text}), task="ner", round_id=None)
        assert reply["entities"] == expected
        assert all(text[each["start"] : each["end"]] == each["text"] for each in reply["entities"])
        assert from_bulk(ask(service, {"inputs": text})) == reply["entities"]


def test_the_pipelines_other_parameters(rounds):
    service, model = rounds()
    parameters = {"aggregation_strategy": "simple", "ignore_labels": ["PER"]}
    reply = ask(service, {"inputs": [*TEXTS, ""], "parameters": parameters})
    assert list(map(from_bulk, reply)) == [*theirs(model, TEXTS, "simple", ignore_labels=["PER"]), []]


def test_a_decomposed_accent_neither_joins_two_words_nor_is_cut_off(rounds):
    service, _ = rounds()
    parameters = {"ignore_labels": []}
    composed, decomposed = ask(
        service, {"inputs": ["a \u00e9 jos\u00e9", "a e\u0301 jose\u0301"], "parameters": parameters}
    )
    assert [each["word"].replace("e\u0301", "\u00e9") for each in decomposed] == [each["word"] for each in composed]


@pytest.mark.parametrize("overlap", [0, 0.25, 0.5])
def test_no_entity_is_cut_or_doubled_at_a_seam(project, checkpoint, tmp_path, overlap):
    """Without attention or positions a token's tag is the same anywhere, so windows must change nothing."""
    model = Reference(checkpoint("bert", "token", TAGS), "token")
    with torch.no_grad():
        model.model.bert.embeddings.position_embeddings.weight.zero_()
        for layer in model.model.bert.encoder.layer:
            layer.attention.output.dense.weight.zero_()
        every_word = torch.arange(len(model.tokenizer))[None]
        model.model.classifier.bias -= model.model(every_word).logits[0].mean(0)  # so that all tags occur
    model.model.save_pretrained(tmp_path / "local")
    model.tokenizer.save_pretrained(tmp_path / "local")
    keys = {"mode": "token_classification", "max_length": 16, "window_overlap": overlap}
    service = open_round(add_round(project, "ner/r1", tmp_path / "local", **keys))
    (expected,) = theirs(tmp_path / "local", [LONG])
    assert len(expected) > 20
    assert ask(service, {"text": LONG})["entities"] == expected


@pytest.mark.parametrize(
    "tags",
    ["B-A I-A O B-A B-B I-B", "B-A E-A O S-A B-B E-B", "B-A L-A O U-A B-B L-B", "A A O A B B", "I-A I-A O I-A I-B I-B"],
)
def test_every_scheme_gives_the_same_runs(tags):
    assert runs_of(tags.split()) == [("A", [0, 1]), ("O", [2]), ("A", [3]), ("B", [4, 5])]


@pytest.mark.parametrize(
    ("body", "status", "named"),
    [
        ({"text": " "}, 422, "empty"),
        ({"text": "a", "parameters": {"aggregation_strategy": "max"}}, 422, "parameters"),
        ({"inputs": "a", "parameters": {"aggregation_strategy": "none"}}, 422, "aggregation_strategy"),
        ({"inputs": "a", "aggregation_strategy": "max"}, 422, 'goes in "parameters"'),
        ({"inputs": "a", "parameters": {"ignore_labels": "O"}}, 422, "ignore_labels"),
        ({"inputs": ["a " * 40_000] * 3}, 413, "tokens"),
        ({"text": "tea", "insight": True, "target": 3}, 422, "from 0 to 2"),
        ({"text": "\u0000", "insight": True}, 422, "drops"),
        ({"inputs": "a", "insight": True}, 422, "one text"),
    ],
)
def test_mistakes_are_named(rounds, body, status, named):
    assert named in ask(rounds()[0], body, status)["message"]


def test_an_insight_is_captums_for_the_word_asked_for(rounds):
    service, model = rounds()
    reference, text = Reference(model, "token"), "the soups was cold"
    ids = reference.encode(text).input_ids
    baseline = torch.cat([ids[:, :1], ids[:, 1:-1] * 0, ids[:, -1:]], dim=1)
    tag = reference.logits(text)[2].argmax().item()
    captum = LayerIntegratedGradients(lambda ids: reference.model(ids).logits[:, 2], reference.model.bert.embeddings)
    totals = captum.attribute(ids, baseline, target=tag, n_steps=8)[0].sum(-1)
    reply = ask(service, {"text": text, "insight": True, "target": 8, "steps": 8})
    assert reply["importances"] == pytest.approx((totals / totals.norm()).tolist(), abs=1e-4)
    assert (reply["explained"]["text"], reply["explained"]["label"]) == ("soups", TAGS[tag])


def test_an_insight_of_a_long_text_is_of_the_window_that_holds_the_word(rounds):
    service, _ = rounds(max_length=32)
    reply = ask(service, {"text": LONG, "insight": True, "target": 400, "method": "occlusion"})
    window, word = reply["window"], reply["explained"]
    assert 0 < window["start"] < word["start"] <= 401 <= word["end"] < window["end"] < len(LONG)
    assert np.linalg.norm(reply["importances"]) == pytest.approx(1)


@pytest.mark.parametrize("strategy", ["first", "average", "max"])
def test_int8_checked_finds_the_entities_of_fp32(rounds, strategy):
    body = {"inputs": [*TEXTS, LONG], "parameters": {"aggregation_strategy": strategy}}
    ours, exact = (
        [[(each["start"], each["end"], each["entity_group"]) for each in row] for row in ask(service, body)]
        for service, _ in (rounds(max_length=32, precision="int8-checked"), rounds(max_length=32))
    )
    assert ours == exact
