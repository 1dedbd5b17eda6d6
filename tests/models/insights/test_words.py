from itertools import pairwise

import pytest
import regex
from hypothesis import given, settings, strategies as st

from shared.models.insights.words import token_words, word_spans
from shared.models.tokens import Tokens

from .vocabularies import KINDS, tiny_tokenizer

NAMES = {0: "<s>", 1: "<pad>", 2: "</s>", 3: "<unk>"}
FIELDS = ["context", "hypothesis"]
ASTRONAUT = "👩\u200d🚀"


def encode(kind, *texts, **options):
    encoded = tiny_tokenizer(kind)(list(texts[:1]), list(texts[1:]) or None, split_special_tokens=True, **options)[0]
    return Tokens(encoded.ids, encoded.type_ids, encoded.offsets, encoded.sequence_ids)


def words_of(kind, text):
    return token_words(encode(kind, text), [text], NAMES)[1:-1]


def spans_of(kind, *texts, **options):
    tokens = encode(kind, *texts, **options)
    return word_spans(tokens, texts, FIELDS[: len(texts)], [1.0] * len(tokens))


def test_words_are_the_users_own_slices():
    tokens = encode("wordpiece", "UnBelievable", "Day")
    words = token_words(tokens, ["UnBelievable", "Day"], NAMES)
    assert words == ["<s>", "Un", "Believ", "able", "</s>", "</s>", "Day", "</s>"]


@pytest.mark.parametrize("kind", KINDS)
def test_words_carry_no_marker_of_the_space_before_them(kind):
    assert words_of(kind, "lovely day") == ["lovely", "day"]


def test_the_first_token_of_a_character_has_it():
    assert words_of("bytes", "很🚀") == ["很", "", "", "🚀", "", "", ""]


def test_an_unknown_token_shows_its_text():
    assert words_of("wordpiece", "day 🚀") == ["day", "🚀"]


def test_a_dropped_accent_stays_with_its_letter():
    assert words_of("wordpiece", "cafe\u0301 cafe\u0301") == ["cafe\u0301"] * 2


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize(
    "words",
    [
        ["crème", "brûlée", ASTRONAUT, "很", "好"],
        ["cre\u0300me", "cafe\u0301"],
        ["unbelievable", "don't", "1,000.5", "हिन्दी", "🇫🇷", "👍🏽"],
    ],
)
def test_spans_are_whole_words(kind, words):
    text = " ".join(words).replace("很 好", "很好")
    assert [span["text"] for span in spans_of(kind, text)] == words


def test_spans_sum_their_tokens_and_name_their_field():
    assert spans_of("wordpiece", "Unbelievable!", " day") == [
        {"field": "context", "start": 0, "end": 12, "text": "Unbelievable", "importance": 3.0},
        {"field": "context", "start": 12, "end": 13, "text": "!", "importance": 1.0},
        {"field": "hypothesis", "start": 1, "end": 4, "text": "day", "importance": 1.0},
    ]


@pytest.mark.parametrize("kind", ["bytes", "bytes-untrimmed"])
def test_whitespace_tokens_join_the_next_word_or_else_the_last(kind):
    spans = spans_of(kind, "day\n\nday\nday\n\n\n")
    assert [(span["text"], span["importance"]) for span in spans] == [("day", 1), ("day", 3), ("day", 5)]


def test_a_word_cut_by_truncation_is_still_whole():
    spans = spans_of("wordpiece", "day unbelievable day", truncation=True, max_length=4)
    assert [span["text"] for span in spans] == ["day", "unbelievable"]


def test_a_text_without_tokens_has_no_spans():
    assert spans_of("wordpiece", "\u200b") == []


_AWKWARD = [*"ab1.,' \n\r\t\u00a0\u200b\u200d\u0301\u00ad\ufe0f\u0600ﬁ½İ很กั🇫🇷🏽", ASTRONAUT, "day", "</s>"]
_TEXTS = st.lists(st.sampled_from(_AWKWARD) | st.characters(codec="utf-8"), min_size=1, max_size=12).map("".join)


@pytest.mark.parametrize("kind", KINDS)
@settings(derandomize=True, deadline=None, max_examples=200)
@given(texts=st.lists(_TEXTS, min_size=1, max_size=2))
def test_any_text_keeps_its_importance_and_its_graphemes(kind, texts):
    tokens = encode(kind, *texts)
    importances = [float(position) for position in range(len(tokens))]
    spans = word_spans(tokens, texts, FIELDS[: len(texts)], importances)
    words = token_words(tokens, texts, NAMES)
    for source, text in enumerate(texts):
        positions = [position for position, own in enumerate(tokens.sources) if own == source]
        own = [span for span in spans if span["field"] == FIELDS[source]]
        cuts = {0} | {grapheme.end() for grapheme in regex.finditer(r"\X", text)}
        assert sum(span["importance"] for span in own) == sum(positions)
        assert all(span["text"] == text[span["start"] : span["end"]] != "" for span in own)
        assert all({span["start"], span["end"]} <= cuts for span in own)
        assert all(first["end"] <= second["start"] for first, second in pairwise(own))
        # Each character is shown at most once, and in order.
        unread = iter(text)
        assert all(character in unread for position in positions for character in words[position])
