import json
import re
import shutil
from itertools import combinations, permutations, product
from threading import Event

import numpy as np
import pytest
import torch
from hypothesis import given, settings, strategies as st
from sentence_transformers import SentenceTransformer

from shared.build.rounds import build
from shared.errors import BuildError, ConfigError
from shared.models.cancellation import Cancelled, cancelled_by
from shared.pipelines.entity_linking.relik import show
from shared.service import Service
from tests.support.checkpoints import WORDS, Reference
from tests.support.projects import CHECKOUT, add_round, as_request, ask, ask_all, open_round
from tests.support.servers import serving
from tests.support.strategies import awkward_text, bodies

TAGS = ("O", "B-LOC")
NAMES = ("cat", "dog", "pebble")
DOCUMENTS = [
    {"text": "Cat (film)", "id": 0, "metadata": {"definition": "a dull film"}},
    {"text": "Cat (soup)", "id": 1, "metadata": {"definition": "a cold soup"}},
    {"text": "Hound", "id": "h", "metadata": {"aliases": ["dog"], "legs": 4}},
    {"text": "Tea", "id": 3, "metadata": {}},
]
TEXT = "🌧 The Dog is in  the pebble."
SPANS = [[6, 9, "Hound", "Dog"], [21, 27, "--NME--", "pebble"]]
ENTAILMENT = ("neutral", "entailment", "contradiction")
RELATIONS = [
    {"name": "In", "subject": ["LOC"], "templates": ["{subject} is in {object}", "where is {subject}? {object}"]},
    {"name": "Loves", "templates": ["{subject} love {object}"], "threshold": 1},
]


@pytest.fixture(scope="module")
def tagger(checkpoint, tmp_path_factory):
    """A tiny model, taught that NAMES are names wherever they stand."""
    folder = shutil.copytree(checkpoint("bert", "token", TAGS), tmp_path_factory.mktemp("tagger") / "model")
    reference = Reference(folder, "token")
    names = torch.tensor(reference.tokenizer.convert_tokens_to_ids(list(NAMES)))
    optimizer = torch.optim.Adam(reference.model.parameters(), lr=0.01)
    torch.manual_seed(0)
    for _ in range(80):
        ids = torch.randint(len(reference.tokenizer), (8, 32))
        ids = torch.where(torch.rand(ids.shape) < 0.2, names[ids % len(names)], ids)
        optimizer.zero_grad()
        reference.model(input_ids=ids, labels=torch.isin(ids, names).long()).loss.backward()
        optimizer.step()
    reference.model.save_pretrained(folder)
    return folder


@pytest.fixture(scope="module")
def add(checkpoint, tagger):
    def add_to(project, name="entities/r1", model=tagger, **keys):
        lines = "".join(json.dumps(each) + "\n" for each in DOCUMENTS)
        (project.root / "documents.jsonl").write_text(lines)
        parts = {"retriever": str(checkpoint("bert", "hidden")), "reader": str(checkpoint("bert", "sequence", ("a",)))}
        return add_round(project, name, model, mode="entity_linking", max_length=32, **parts | keys)

    return add_to


@pytest.fixture(scope="module")
def service(module_project, add):
    return open_round(add(module_project, limits={"tokens": 2000, "texts": 8, "characters": 9000}))


@pytest.fixture(scope="module")
def unpacked(module_project, service):
    return module_project.root / "unpacked/entities/r1"


@pytest.fixture(scope="module")
def relating(module_project, checkpoint):
    """The keys that give a round its relations."""
    (path := module_project.root / "relations.jsonl").write_text("\n".join(map(json.dumps, RELATIONS)))
    reader = str(checkpoint("bert", "sequence", ENTAILMENT))
    return {"relations": str(path), "relation_reader": reader, "relation_threshold": 0}


@pytest.fixture(scope="module")
def related(module_project, add, relating):
    return open_round(add(module_project, "entities/r2", limits={"tokens": 600}, **relating))


def test_the_reply_has_relik_s_shape(service):
    reply = ask(service, {"text": TEXT})
    candidates = reply.pop("candidates")
    assert reply.pop("unknown") == [{"field": "text", "start": 0, "end": 1}]
    tokens = ["🌧", "The", "Dog", "is", "in", "the", "pebble", "."]
    assert reply == {"text": TEXT, "tokens": tokens, "spans": SPANS, "triples": [], "triplets": [], "windows": None}
    assert candidates["span"][0] == DOCUMENTS[2]
    assert sorted(candidates["span"], key=lambda each: each["text"]) == DOCUMENTS


def test_every_form_of_one_text_gives_one_object(service):
    relik = {"window_size": 32, "window_stride": "16", "reader_batch_size": 8, "relation_threshold": 0.5}
    forms = [TEXT, [TEXT], {"text": [TEXT]}, {"inputs": TEXT}, {"text": TEXT, **relik}]
    assert [reply["spans"] for _, reply in ask_all(service, forms)] == [SPANS] * len(forms)
    assert ask(service, TEXT.encode(), content_type="text/plain")["spans"] == SPANS


def test_each_text_of_a_list_is_answered_as_it_is_alone(service):
    texts = [TEXT, "", "\u200b", "a good day", "the cat is dull"]
    replies = ask(service, texts)
    assert [len(reply["spans"]) for reply in replies] == [2, 0, 0, 0, 1]
    assert [replies[0], replies[4]] == [ask(service, texts[0]), ask(service, texts[4])]


def test_word_offsets_count_tokens(service):
    spans = ask(service, {"text": TEXT, "annotation_type": "word"})["spans"]
    assert spans == [[2, 3, "Hound", ["Dog"]], [6, 7, "--NME--", ["pebble"]]]


def test_words_that_the_client_split_stay_its_own(service):
    words, options = ["tea-time", "dog"], {"is_split_into_words": True, "annotation_type": "word"}
    reply = ask(service, {"text": words, **options})
    assert (reply["text"], reply["tokens"], reply["spans"]) == ("tea-time dog", words, [[1, 2, "Hound", ["dog"]]])
    assert ask(service, {"text": [words, words], **options}) == [reply, reply]


def test_top_k_keeps_the_best_candidates(service):
    assert ask(service, {"text": "a dog", "top_k": 1})["candidates"] == {"span": [DOCUMENTS[2]]}


def test_a_long_text_has_each_mention_once_and_waits_in_the_background(service):
    words = np.random.default_rng(0).choice(WORDS, 900).tolist()
    body = {"text": " ".join(words), "annotation_type": "word"}
    assert [span[0] for span in ask(service, body)["spans"]] == [at for at, word in enumerate(words) if word in NAMES]
    short, long = (service.parse(each, as_request(each).route).size for each in (TEXT, body))
    assert short < service.config.limits.quick_tokens < long


def test_a_client_that_hangs_up_stops_the_search_between_topics(service, monkeypatch):
    gone, compared = Event(), set()

    def hang_up(name, _):
        compared.add(name)
        gone.set()

    monkeypatch.setattr("shared.pipelines.entity_linking.retriever.is_spelt_like", hang_up)
    with cancelled_by(gone), pytest.raises(Cancelled):
        ask(service, TEXT)
    assert compared == {"Dog"}


def test_the_index_holds_what_sentence_transformers_embeds(unpacked, checkpoint):
    passages = ["Cat (film): a dull film", "Cat (soup): a cold soup", "Hound", "Tea"]
    expected = SentenceTransformer(str(checkpoint("bert", "hidden"))).encode(passages, normalize_embeddings=True)
    np.testing.assert_allclose(np.load(unpacked / "index/vectors.npy"), expected, atol=1e-4)


@pytest.mark.parametrize(
    ("body", "status", "cause"),
    [
        ({}, 422, '"text"'),
        (7, 422, '"text"'),
        ("  ", 422, "is empty"),
        ([], 422, "empty list"),
        (["a", None], 422, '"text[1]"'),
        ({"text": "tea \ud83c"}, 422, "surrogate"),
        ({"text": "a", "top_k": 101}, 422, '"top_k"'),
        ({"text": "a", "annotation_type": "token"}, 422, '"char", "word"'),
        ({"text": "a", "insight": True}, 422, "no insights"),
        ({"text": "a", "is_split_into_words": True}, 422, "list of words"),
        ({"text": [["a"], ["b", ""]], "is_split_into_words": True}, 422, '"text[1]"'),
        (["a"] * 9, 413, "at most 8"),
        ("a" * 9001, 413, "characters"),
        ("a " * 2001, 413, "tokens"),
        ("\x01 " * 2001, 413, "tokens"),
        ({"text": "a " * 201, "top_k": 100}, 413, '"top_k" 100'),
    ],
    ids=lambda value: ascii(value)[:24],
)
def test_a_mistake_fails_only_its_own_request(service, body, status, cause):
    (found, error), (_, other) = ask_all(service, [body, TEXT])
    assert (found, other["spans"]) == (status, SPANS)
    assert cause in error["message"]


TEXTS = st.lists(awkward_text, max_size=3)
OPTIONS = {
    "top_k": st.integers(0, 101),
    "annotation_type": st.sampled_from(["char", "word"]),
    "is_split_into_words": st.booleans(),
}


@settings(derandomize=True, deadline=None, max_examples=200)
@given(bodies({"text": awkward_text | TEXTS | st.lists(TEXTS, max_size=2)}, OPTIONS))
def test_any_json_gets_a_right_answer_or_a_4xx(service, body):
    ((status, replies),) = ask_all(service, [body])
    if status != 200:
        assert status in (400, 413, 422), replies
        return
    body = body if isinstance(body, dict) else {"text": body}
    replies = replies if isinstance(replies, list) else [replies]
    found = [reply["tokens" if body.get("is_split_into_words") else "text"] for reply in replies]
    assert found in (body["text"], [body["text"]])
    for reply in replies:
        whole = reply["tokens" if body.get("annotation_type") == "word" else "text"]
        labels, done = {"--NME--", *(each["text"] for each in reply["candidates"]["span"])}, 0
        for start, end, label, text in reply["spans"]:
            assert done <= start < end
            assert (whole[start:end], label in labels) == (text, True)
            done = end


def test_a_triplet_is_the_statement_that_transformers_finds_likeliest(related, relating):
    reference, sentence = Reference(relating["relation_reader"]), "The dog and the cat love a pebble!"
    reply = ask(related, {"text": f"{sentence} A cat is cold.", "relation_threshold": 0})
    expected = []
    for pair, relation in product(combinations(reply["spans"][:3], 2), RELATIONS):
        ways = [
            [one, relation["name"], other, reference.prob(sentence, each.format(subject=one[3], object=other[3]))[1]]
            for (one, other), each in product(permutations(pair), relation["templates"])
        ]
        expected.append(max(ways, key=lambda way: way[3]))
    assert len(reply["spans"]) == 4
    assert reply["triplets"] == [[*parts, pytest.approx(score, abs=1e-5)] for *parts, score in sorted(expected)]
    assert reply["triples"] == reply["triplets"]
    assert [each["text"] for each in reply["candidates"]["triplet"]] == ["In", "Loves"]


def test_a_request_s_threshold_beats_a_relation_s_which_beats_the_round_s(related):
    def found(**options):
        return {name: score for _, name, _, score in ask(related, {"text": TEXT, **options})["triplets"]}

    scores = found(relation_threshold=0)
    assert (scores.keys(), found().keys()) == ({"In", "Loves"}, {"In"})
    assert list(found(relation_threshold=max(scores.values()))) == [max(scores, key=scores.get)]


def test_triplets_hold_the_reply_s_own_spans_in_either_annotation_type(related):
    for annotation_type in ("char", "word"):
        first, empty = ask(related, {"text": [TEXT, ""], "annotation_type": annotation_type})
        ((subject, _, other, _),) = first["triplets"]
        assert (sorted([subject, other]), empty["triplets"]) == (first["spans"], [])
        assert show(first)[-1].endswith(("%  Dog → In → pebble", "%  pebble → In → Dog"))
    assert show(ask(related, "a dog"))[-1] == "(no relations)"


def test_a_request_reads_no_more_statements_than_its_limit_of_tokens(related):
    """Two mentions can take six: three templates, each both ways."""
    assert "may have 100 words" in ask(related, "cat dog " * 50 + "a", 413)["message"]
    for wrong in ("0.5", True, 1.5, -1):
        assert "from 0 to 1" in ask(related, {"text": TEXT, "relation_threshold": wrong}, 422)["message"]
    assert len(ask(related, {"text": "cat dog " * 50, "relation_threshold": 0})["triplets"]) == 2 * 99
    assert related.parse("cat dog " * 8, as_request("").route).size > related.config.limits.quick_tokens


def test_a_round_without_relations_has_no_model_for_them(service, related):
    assert related.record.models.keys() - service.record.models.keys() == {"relation"}
    assert ask(related, TEXT)["spans"] == SPANS


def test_score_and_compare_judge_triplets(module_project, service, related, run, tmp_path):
    ((subject, name, other, _),) = ask(related, TEXT)["triplets"]
    right, backwards = [subject[:2], name, other[:2]], [other[:2], name, subject[:2]]
    rows = [
        {"text": TEXT, "relations": [right, [subject[:2], "Loves", other[:2]]], "mentions": [[6, 9, "Hound"]]},
        {"text": TEXT, "relations": [backwards]},
        {"text": TEXT, "relations": json.dumps([right, [[0, 1], name, other[:2]]])},
        {"text": TEXT, "relations": [[6, 9, name]]},
    ]
    (table := tmp_path / "rows.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
    output, metrics = tmp_path / "scored.jsonl", tmp_path / "metrics.json"
    said = run(module_project, "score", "entities/r2", table, "--out", output, "--metrics", metrics)
    assert "is not a list of [[start, end], relation, [start, end]]" in said
    of_triplets = {"triplet_precision": 2 / 3, "triplet_recall": 2 / 5, "triplet_f1": 4 / 8}
    assert json.loads(metrics.read_text())["metrics"] == pytest.approx(
        {"f1": 1, "precision": 1, "recall": 1, **of_triplets}
    )
    first = json.loads(output.read_text().splitlines()[0])
    assert (first["predicted_triplets"][0][:3], first["missed_triplets"]) == ([subject, name, other], 1)

    table.write_text(json.dumps({"text": TEXT, "relations": [right]}))
    said = run(module_project, "compare", "entities/r1", "entities/r2", table)
    assert re.search(r"triplet F1 +0\.0+ +1\.0+", said)


def test_a_part_on_another_device_runs_its_pytorch_weights(unpacked, service, monkeypatch):
    """Stands in for a GPU: "cpu:0" takes the path of any device other than "cpu"."""
    monkeypatch.setattr("shared.pipelines.entity_linking.settings._DEVICE", "cpu:0")
    monkeypatch.setenv("DEVICE", "cpu:0")
    moved = Service(unpacked)
    assert moved.pipeline.model.spec.engine == "pretrained"
    assert ask(moved, TEXT) == ask(service, TEXT)


def test_a_device_that_is_not_there_stops_the_start(unpacked, monkeypatch):
    monkeypatch.setenv("READER_DEVICE", "cuda:99")
    with pytest.raises(ConfigError, match="no device 'cuda:99'"):
        Service(unpacked)


def test_each_part_has_its_own_precision(project, add, relating, related):
    int8 = {f"{part}_precision": "int8" for part in ("reader", "index", "relation")}
    service = open_round(add(project, min_agreement=0.5, **int8, **relating))
    precisions = {part: spec.precision for part, spec in service.record.models.items()}
    assert precisions == {".": "fp32", "retriever": "fp32", "reader": "int8", "relation": "int8"}
    rounded, exact = (ask(each, TEXT)["triplets"][0][3] for each in (service, related))
    assert rounded == pytest.approx(exact, abs=0.02)
    assert ask(service, TEXT)["spans"] == SPANS


def test_models_of_the_wrong_kind_fail_the_build(project, add, checkpoint):
    with pytest.raises(BuildError, match="must be a token classifier that tags names"):
        build(add(project, model=checkpoint("bert", "token", ("NOUN", "VERB"))))
    with pytest.raises(BuildError, match="'reader' must be a cross-encoder with one output"):
        build(add(project, reader=str(checkpoint("bert"))))


@pytest.mark.server
def test_relik_s_variables_reach_a_torchserve_worker(module_project, service):
    with serving(module_project, "entities/r1", TOP_K="1", ANNOTATION_TYPE="word", INDEX_PRECISION="16") as server:
        reply = server.ask("/predictions/entities", "a dog")
        assert (reply["spans"], reply["candidates"]["span"]) == ([[1, 2, "Hound", ["dog"]]], [DOCUMENTS[2]])
        assert len(server.ask("/predictions/entities", ["a dog " * 300, "a"])[0]["spans"]) == 300


@pytest.mark.checkpoint
def test_the_starter_round_tells_namesakes_apart(project):
    shutil.copytree(CHECKOUT / "tasks/entities", project.root / "tasks/entities")
    service = open_round(project.round("entities/r1"))
    expected = {
        "Marie Curie left Warsaw for Paris.": ["Marie Curie", "Warsaw", "Paris"],
        "Michael Jordan won six titles with the Bulls.": ["Michael Jordan", "Chicago Bulls"],
        "Professor Michael Jordan teaches machine learning and statistics.": ["Michael I. Jordan"],
        "Georgia lies on the Black Sea, in the Caucasus.": ["Georgia (country)", "--NME--", "--NME--"],
        "Atlanta is the capital of the state of Georgia.": ["--NME--", "Georgia (U.S. state)"],
        "Tom Einstein sells shoes. Einstein is tired.": ["--NME--", "--NME--"],
        "Albert Einstien explained relativity.": ["Albert Einstein"],
        "The Chicago Bulls were flying from Chicago to Paris.": ["Chicago Bulls", "Chicago", "Paris"],
        "Jordan is a country in the Middle East. Jordan scored 40 points.": ["Jordan", "--NME--", "Michael Jordan"],
        "Jordan signed a treaty.": ["Jordan"],
    }
    replies = ask(service, list(expected))
    assert {reply["text"]: [span[2] for span in reply["spans"]] for reply in replies} == expected
