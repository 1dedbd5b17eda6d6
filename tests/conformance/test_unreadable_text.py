"""What the tokenizer cannot read is named, and a round with normalize_text reads through disguises."""

import asyncio

import pytest

from shared import AsyncClient, Client, verify

from .rounds import EXAMPLES, SECRET

CLEAN, DISGUISED = "the good soup was cold", "ｔｈｅ g\u200bооd 𝐬𝐨𝐮𝐩🤮 wаs соld"
SYMBOL = DISGUISED.index("🤮")


def at(field, start, length=1):
    return {"field": field, "start": start, "end": start + length}


@pytest.mark.parametrize(
    ("task", "body", "unknown"),
    [
        ("sentiment/r2", {"statement": "a good🤮 day 😍"}, [at("statement", 2, 5), at("statement", 12)]),
        ("hs", {"hypothesis": DISGUISED}, [at("hypothesis", SYMBOL)]),
        ("qa", {"question": "who 😡", "context": "tea " * 90 + "😍 tea"}, [at("question", 4), at("context", 360)]),
        ("embed", {"sentences": ["tea", DISGUISED], "prompt_name": "query"}, [at("sentences[1]", SYMBOL)]),
        ("sparse", {"sentences": DISGUISED}, [at("sentences", SYMBOL)]),
        ("rerank", {"query": "😡", "documents": ["tea", DISGUISED]}, [at("query", 0), at("documents[1]", SYMBOL)]),
        (
            "topics",
            {"text": DISGUISED, "candidate_labels": ["tea", "a 😍"]},
            [at("text", SYMBOL), at("candidate_labels[1]", 2)],
        ),
        ("ner", {"text": "tea " * 50 + "😍" + " tea" * 50}, [at("text", 200)]),  # two windows hold it
        ("entities", {"text": DISGUISED}, [at("text", SYMBOL)]),
    ],
)
def test_every_mode_names_what_it_read_as_unknown(host, task, body, unknown):
    assert host.ask(task, body)["unknown"] == unknown
    assert "unknown" not in host.ask(task, EXAMPLES.get(task, EXAMPLES["sentiment"]))


def test_each_linked_text_has_its_own(host):
    replies = host.ask("entities", {"text": ["tea", "a 😍"]})
    assert [each.get("unknown") for each in replies] == [None, [at("text", 2)]]


def test_a_disguise_scores_as_the_clean_text_does_in_transformers(host, references):
    assert host.ask("hs", {"hypothesis": DISGUISED})["prob"] == pytest.approx(references["hs/r1"].prob(CLEAN), abs=1e-5)
    as_it_is = references["sentiment/r2"].prob(DISGUISED)
    assert host.ask("sentiment/r2", {"hypothesis": DISGUISED})["prob"] == pytest.approx(as_it_is, abs=1e-5)


def test_offsets_and_the_signature_are_of_the_text_as_sent(host):
    body = {"text": DISGUISED, "insight": True, "method": "occlusion", "receipt": True}
    reply = verify(body, host.ask("ner", body), task="ner", round_id=1, secret=SECRET)
    assert [each["text"] for each in reply["spans"]] == DISGUISED.replace("🤮", "").split()
    clean = host.ask("ner", {"text": CLEAN})["entities"]
    assert [each["score"] for each in reply["entities"]] == pytest.approx([each["score"] for each in clean], abs=1e-5)
    assert all(DISGUISED[each["start"] : each["end"]] == each["text"] for each in reply["entities"])


def test_the_clients_explain(routed_site, references):
    async def explain():
        async with AsyncClient(routed_site.url, "rerank", token=routed_site.token, secret=SECRET) as client:
            return await client.explain("tea", documents=["a cup"], method="occlusion")

    with Client(routed_site.url, "sentiment", 2, token=routed_site.token, secret=SECRET) as client:
        found = client.explain("good 😍 soup", method="occlusion")
    assert ([each["text"] for each in found.spans], found.unknown) == (["good", "😍", "soup"], [at("hypothesis", 5)])
    assert found.reply["prob"] == pytest.approx(references["sentiment/r2"].prob("good 😍 soup"), abs=1e-5)
    assert [each["text"] for each in asyncio.run(explain()).spans] == ["a", "cup"]
