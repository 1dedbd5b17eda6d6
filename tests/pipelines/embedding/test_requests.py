"""One built archive, asked in each of the ways that it can be."""

import base64

import numpy as np
import openai
import pytest
import torch
from hypothesis import given, settings, strategies as st

from shared.build.rounds import build
from shared.errors import ArchiveError, InvalidField
from shared.local.service import open_embedder
from tests.support.projects import add_round, ask, ask_all, open_round
from tests.support.servers import serving
from tests.support.strategies import awkward_text, bodies

from .stacks import PROMPTS, TEXTS, embedding_round, labse_layers, reference, save_stack

WIDE = 384
"""At this width, 2,048 vectors are past the size of reply that TorchServe allows by default."""


@pytest.fixture(scope="module")
def source(checkpoint, tmp_path_factory):
    folder, encoder = tmp_path_factory.mktemp("stack"), checkpoint("bert", "hidden")
    return save_stack(folder, encoder, "mean", labse_layers(WIDE), include_prompt=False, prompts=PROMPTS)


@pytest.fixture(scope="module")
def model(source):
    return reference(source)


@pytest.fixture(scope="module")
def service(module_project, source):
    return open_round(embedding_round(module_project, source))


@pytest.fixture(scope="module")
def embedder(module_project, service):
    return open_embedder(str(module_project.round("embed").archive))


@pytest.fixture(scope="module")
def server(module_project, service):
    with serving(module_project, "embed") as running:
        yield running


def test_batch_mates_keep_their_own_options_and_errors(service, model):
    batch = [
        {"sentences": TEXTS[:2], "prompt_name": "query", "crid": 7},
        {"sentences": [7]},
        {"sentences": TEXTS, "dimensions": 5, "crid": None},
        TEXTS[0],
    ]
    (_, prompted), (status, _), (_, cut), (_, bare) = ask_all(service, batch)

    assert (prompted["crid"], status, cut["crid"], "crid" in bare) == (7, 422, None, False)
    np.testing.assert_allclose(prompted["sentence_embeddings"], model.encode_query(TEXTS[:2]), atol=1e-5)
    expected = model.encode(TEXTS, truncate_dim=5, normalize_embeddings=True)
    np.testing.assert_allclose(cut["sentence_embeddings"], expected, atol=1e-5)
    np.testing.assert_allclose(bare["sentence_embeddings"], model.encode(TEXTS[:1]), atol=1e-5)


@pytest.mark.parametrize(
    ("body", "named"),
    [
        ({}, '"sentences"'),
        ({"sentences": []}, "empty list"),
        ({"sentences": "  "}, '"sentences" is empty'),
        ({"sentences": ["a", None]}, '"sentences[1]"'),
        ({"sentences": ["a"], "dimensions": WIDE + 1}, f"1 to {WIDE}"),
        ({"sentences": ["a"], "dimensions": 0}, '"dimensions"'),
        ({"sentences": ["a"], "dimensions": True}, '"dimensions"'),
        ({"sentences": ["a"], "prompt_name": "passage"}, '"query"'),
        ({"sentences": ["a"], "insight": True}, '"insight"'),
        ({"sentences": ["a"], "parameters": {"top_k": 1}}, '"top_k"'),
    ],
)
def test_a_mistake_is_named(service, body, named):
    assert named in ask(service, body, 422)["message"]


OPTIONS = {
    "dimensions": st.integers(0, WIDE + 1),
    "prompt_name": st.sampled_from(list(PROMPTS)),
    "encoding_format": st.sampled_from(["float", "base64"]),
    "model": awkward_text,
}


@pytest.mark.parametrize(("path", "name"), [("", "sentences"), ("v1/embeddings", "input")])
@settings(derandomize=True, deadline=None, max_examples=100)
@given(data=st.data())
def test_any_json_gets_a_right_answer_or_a_4xx(service, model, path, name, data):
    body = data.draw(bodies({name: awkward_text | st.lists(awkward_text, max_size=3)}, OPTIONS))
    ((status, reply),) = ask_all(service, [body], path=path)
    if status != 200:
        assert status in (400, 413, 422), reply
        assert (reply["error"] if path else reply)["message"]
        return
    body = body if isinstance(body, dict) else {name: body}
    texts = body[name] if isinstance(body[name], list) else [body[name]]
    rows = [each["embedding"] for each in reply["data"]] if path else reply["sentence_embeddings"]
    if path and body.get("encoding_format") == "base64":
        rows = [np.frombuffer(base64.b64decode(row), "<f4") for row in rows]
    # BERT splits at brackets, so the spaces only keep the reference from reading a control token.
    plain = [text.replace("[SEP]", "[ SEP ]") for text in texts]
    options = {"prompt_name": body.get("prompt_name"), "truncate_dim": body.get("dimensions")}
    np.testing.assert_allclose(rows, model.encode(plain, normalize_embeddings=True, **options), atol=1e-4)


@pytest.mark.server
def test_the_openai_client_works_against_torchserve(server, model):
    url = f"{server.address.url}/predictions/embed/r1/v1"
    with openai.OpenAI(base_url=url, api_key=server.address.token, max_retries=0) as client:
        for options in ({}, {"encoding_format": "float"}):
            reply = client.embeddings.create(model="any", input=TEXTS, **options)
            np.testing.assert_allclose([each.embedding for each in reply.data], model.encode(TEXTS), atol=1e-5)
        one = client.embeddings.create(model="any", input=TEXTS[0], dimensions=8, extra_body={"prompt_name": "query"})
        with pytest.raises(openai.UnprocessableEntityError, match="token ids") as refusal:
            client.embeddings.create(model="any", input=[[101, 102]])

    assert (reply.model, [each.index for each in reply.data]) == ("any", list(range(len(TEXTS))))
    assert reply.usage.total_tokens == reply.usage.prompt_tokens == model.preprocess(TEXTS)["attention_mask"].sum()
    expected = model.encode_query(TEXTS[0], truncate_dim=8, normalize_embeddings=True)
    np.testing.assert_allclose(one.data[0].embedding, expected, atol=1e-5)
    assert refusal.value.type == "invalid_request_error"


@pytest.mark.server
def test_2048_sentences_are_answered_whole_and_in_order(server, model):
    texts = [f"{number} {'cups ' * (number % 13)}" for number in range(2048)]
    reply = server.ask("/predictions/embed", {"sentences": texts})
    np.testing.assert_allclose(reply["sentence_embeddings"], model.encode(texts), atol=1e-5)


@pytest.mark.parametrize("texts", [TEXTS, TEXTS[0], np.array(TEXTS[:3])], ids=["list", "string", "array"])
@pytest.mark.parametrize(
    "options",
    [
        {},
        {"prompt_name": "document", "batch_size": 2, "show_progress_bar": False},
        {"prompt": "the cat: ", "truncate_dim": 7},
        {"truncate_dim": 7, "normalize_embeddings": True},
        {"convert_to_tensor": True, "device": "cpu"},
        {"convert_to_numpy": False},
        {"precision": "binary", "truncate_dim": 16},
        {"precision": "ubinary", "truncate_dim": 16},
    ],
    ids=str,
)
def test_the_embedder_gives_the_values_and_types_of_sentence_transformers(embedder, model, texts, options):
    found, expected = embedder.encode(texts, **options), model.encode(texts, **options)
    assert type(found) is type(expected)
    torch.testing.assert_close(found, expected, atol=1e-5, rtol=0)


def test_the_embedder_has_no_request_limits_and_describes_itself(embedder, model):
    texts = [f"cup {number}" for number in range(2100)]
    np.testing.assert_allclose(embedder.encode_document(texts), model.encode_document(texts), atol=1e-5)
    np.testing.assert_allclose(embedder.encode_query("tea"), model.encode_query("tea"), atol=1e-5)
    assert embedder.encode([]).shape == (0, WIDE)
    assert (embedder.get_embedding_dimension(), embedder.max_seq_length) == (WIDE, 256)


@pytest.mark.parametrize(
    ("texts", "options", "named"),
    [
        (["a", float("nan")], {}, "text 1 must be a string"),
        ("tea \ud83c", {}, "lone surrogate"),
        ("a", {"prompt_name": "qery"}, "did you mean 'query'"),
        ("a", {"output_value": "token_embeddings"}, "output_value"),
        ("a", {"precision": "int8"}, "precision"),
        ("a", {"truncate_dim": 0}, "truncate_dim"),
    ],
)
def test_the_embedder_names_a_mistake(embedder, texts, options, named):
    with pytest.raises(InvalidField, match=named):
        embedder.encode(texts, **options)


def test_only_an_embedding_archive_opens(project, checkpoint):
    round = add_round(project, "sentiment/r1", checkpoint("bert"), save_mode="pretrained")
    with pytest.raises(ArchiveError, match="cannot be read"):
        open_embedder(round.archive)
    build(round)
    with pytest.raises(ArchiveError, match="sequence_classification"):
        open_embedder(round.archive)
