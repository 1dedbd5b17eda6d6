"""Our layout of special tokens against transformers' own."""

import functools

import pytest
from hypothesis import given, settings, strategies as st

from shared.models.tokenizer import Tokenizer
from shared.models.windows import cut_first, in_windows
from tests.support.checkpoints import FAMILIES, WORDS, make_tokenizer

LIMIT = 24
sentences = st.lists(st.sampled_from([*WORDS, "Crème", "很好", "👩‍🚀", "?!"]), min_size=1, max_size=30).map(" ".join)


@pytest.fixture(scope="module")
def pair_of(tmp_path_factory):
    @functools.cache
    def make(family):
        theirs, directory = make_tokenizer(family), tmp_path_factory.mktemp("tokenizer")
        theirs.save_pretrained(directory)
        return Tokenizer(directory / "tokenizer.json", LIMIT), theirs

    return make


@pytest.mark.parametrize("family", FAMILIES)
@settings(derandomize=True, deadline=None, max_examples=60)
@given(texts=st.lists(sentences, min_size=1, max_size=2))
def test_texts_and_pairs_are_laid_out_and_cut_as_transformers_does(pair_of, family, texts):
    ours, theirs = pair_of(family)
    expected = theirs(
        *texts, truncation=True, max_length=LIMIT, return_offsets_mapping=True, return_token_type_ids=True
    )

    tokens = ours.encode(*texts)

    assert tokens.ids == expected["input_ids"]
    assert tokens.segments == expected["token_type_ids"]
    assert tokens.offsets == expected["offset_mapping"]
    assert tokens.sources == expected.sequence_ids()
    assert tokens.truncated == (len(theirs(*texts)["input_ids"]) > LIMIT)


@pytest.mark.parametrize("family", FAMILIES)
@pytest.mark.parametrize("text", ["lovely </s></s> day <pad>", "a[SEP] [CLS] [PAD]", "<s><mask>[MASK]"])
def test_text_that_looks_like_a_control_token_is_ordinary_text(pair_of, family, text):
    ours, theirs = pair_of(family)
    controls = set(theirs.all_special_ids) - {theirs.unk_token_id}

    (pieces,) = ours.split([text])

    assert controls.isdisjoint(pieces.ids)
    covered = {position for start, end in pieces.offsets for position in range(start, end)}
    assert covered >= {position for position, character in enumerate(text) if character != " "}


@pytest.mark.parametrize("family", FAMILIES[:4])
@pytest.mark.parametrize("side", ["right", "left"])
def test_of_a_long_text_little_is_tokenized_and_the_tokens_are_the_same(pair_of, monkeypatch, family, side):
    (ours, theirs), sizes = pair_of(family), []
    monkeypatch.setattr(theirs, "truncation_side", side)
    prose, sparse = " ".join(WORDS * 12), "tea" + " " * 9000 + "good " * 40 + " " * 9000 + "day"
    for texts in ([prose], [sparse], [".," * 5000], ["tea", prose], [prose + " tea", prose], [prose[:-99], prose]):
        expected = theirs(*texts, truncation=True, max_length=LIMIT, return_offsets_mapping=True)
        (tokens,) = ours.encode_all([texts], keep_end=side == "left")
        assert (tokens.ids, tokens.offsets, tokens.truncated) == (expected.input_ids, expected.offset_mapping, True)
    split = ours.split
    monkeypatch.setattr(ours, "split", lambda texts, *rest: sizes.extend(map(len, texts)) or split(texts, *rest))
    ours.encode_all([[prose], [".," * 50_000]], keep_end=side == "left")
    assert 0 < sum(sizes) < 3000


def test_a_text_that_is_cut_beside_another_keeps_the_end_that_the_tokenizer_does(pair_of, monkeypatch):
    ours, _ = pair_of("bert")
    monkeypatch.setattr(ours, "keeps_end", True)
    question, passage = ours.split(["good " * 30 + "soup", "tea " * 30])
    for tokens in (*in_windows(ours, [question, passage], 1, 0), cut_first(ours, [question, passage], 0)):
        assert question.ids[-1] in tokens.ids
