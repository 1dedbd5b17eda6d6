"""Our layout of special tokens against transformers' own."""

import functools

import pytest
from hypothesis import given, settings, strategies as st

from shared.models.tokenizer import Tokenizer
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
