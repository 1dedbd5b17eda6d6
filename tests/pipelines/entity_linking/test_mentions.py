import numpy as np
import pytest
from hypothesis import given, settings, strategies as st

from shared.models.tokenizer import Pieces, Tokenizer
from shared.models.windows import DEFAULT_OVERLAP, in_windows, join_windows
from shared.pipelines.entity_linking.clusters import find_clusters
from shared.pipelines.entity_linking.mentions import find_mentions, find_words, split
from shared.pipelines.entity_linking.names import plain_words
from shared.pipelines.entity_linking.widening import widened


def mentions_in(text, tags):
    return find_mentions(text, find_words(text), tags.split())


def topics_in(text, tags):
    return find_clusters(text, find_words(text), mentions_in(text, tags))


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("O'Neal's U.S. tour.", "O'Neal|'s|U.S.|tour|."),
        ("Acme Inc. left Reno, Nev., for Rome. It rained", "Acme|Inc.|left|Reno|,|Nev.|,|for|Rome|.|It|rained"),
        ("cre\u0300me 👩‍🚀 很好", "cre\u0300me|👩‍🚀|很|好"),
    ],
)
def test_words(text, words):
    assert [text[start:end] for start, end in find_words(text)] == words.split("|")


@pytest.mark.parametrize("words", [["a", "."] * 49_999 + ["a"], ["🇫🇷"] * 50_000], ids=["initials", "flags"])
def test_the_longest_run_that_a_request_may_hold_is_split_in_one_pass(words):
    """Reading such a run again from each of its words would hold a worker for minutes."""
    text = "".join(words)
    assert [text[start:end] for start, end in find_words(text)] == words


@given(st.text())
@settings(derandomize=True, max_examples=200, deadline=None)
def test_words_lose_nothing_but_space(text):
    joined = "".join(text[start:end] for start, end in find_words(text))
    assert "".join(joined.split()) == "".join(text.split())


@pytest.mark.parametrize(
    ("text", "tags", "expected"),
    [
        ("Ann Lee Bo ran", "B-PER I-PER B-PER O", ["Ann Lee", "Bo"]),
        ("Ann Lee Oslo", "I-PER I-PER I-LOC", ["Ann Lee", "Oslo"]),
        ("Ann Lee Oslo", "PER PER LOC", ["Ann Lee", "Oslo"]),
        ("Ann Lee Bo Cy", "B-PER E-PER I-PER S-PER", ["Ann Lee", "Bo", "Cy"]),
        ("Ann Bo Lee Cy", "B-PER M-PER E-PER S-PER", ["Ann Bo Lee", "Cy"]),
        ('"Rolls-Royce" ,', "B-ORG I-ORG I-ORG I-ORG I-ORG B-LOC", ["Rolls-Royce"]),
        ("New\nYork\n\nOslo", "B-LOC I-LOC I-LOC", ["New\nYork", "Oslo"]),
    ],
)
def test_tags_become_mentions(text, tags, expected):
    assert [each.text for each in mentions_in(text, tags)] == expected


@pytest.mark.parametrize("max_length", [8, 15, 32])
def test_joined_windows_hold_every_token_once(checkpoint, max_length):
    tokenizer = Tokenizer(checkpoint("bert", "hidden") / "tokenizer.json", max_length)
    for length in range(100):
        inputs = in_windows(tokenizer, [Pieces(list(range(length)), [(0, 1)] * length)], 0, DEFAULT_OVERLAP)
        joined = join_windows(inputs, [np.array(tokens.ids)[:, None] for tokens in inputs])
        assert joined[:, 0].tolist() == list(range(length))


def test_a_shouted_word_is_read_as_a_name_and_initials_are_not(checkpoint):
    tokenizer = Tokenizer(checkpoint("roberta", "hidden") / "tokenizer.json", 512)
    assert split(tokenizer, "NATO İZMİR LONDON") == tokenizer.split(["NATO İZMİR London"])[0]


def test_a_person_s_short_names_join_the_full_one_but_a_place_does_not():
    topics = topics_in("Lincoln , Ada Lincoln , Ada in Lincoln", "B-ORG O B-PER I-PER O B-PER O B-LOC")
    found = [(topic.name, [each.start for each in topic.mentions]) for topic in topics]
    assert found == [("Ada Lincoln", [0, 10, 24]), ("Lincoln", [31])]


def test_initials_and_parts_know_the_longer_name():
    topics = topics_in("World Trade Body , WTB , Body , World", "B-ORG I-ORG I-ORG O B-ORG O B-ORG O B-LOC")
    assert [topic.longer_names for topic in topics] == [[], ["World Trade Body"], ["World Trade Body"], []]


def test_a_huge_word_does_not_become_a_huge_context():
    (topic,) = topics_in(f"{'a' * 40_000} Oslo {'b' * 40_000}", "O B-LOC O")
    assert "Oslo" in topic.context
    assert len(topic.context) < 1000


def test_only_the_start_of_a_huge_name_is_read():
    huge = "Ada" + "\u0301\u0316" * 49_000
    topics = topics_in(f"{huge} Lee , Lee", "B-PER I-PER O B-PER")
    assert [topic.name for topic in topics] == [huge[:400], "Lee"]


@pytest.mark.parametrize(
    ("text", "tags", "expected"),
    [
        ("In Denver, Colorado and Ohio", "O B-LOC O B-LOC O B-LOC", ["Denver, Colorado", "Ohio"]),
        ("The Labour party won.", "O B-ORG O O O", ["Labour party"]),
        ("South Denver", "O B-LOC", ["South Denver"]),
        ("To Denver. Colorado won", "O B-LOC O B-LOC O", ["Denver", "Colorado"]),
        ("Denver\nColorado", "B-LOC B-LOC", ["Denver", "Colorado"]),
        ("Denver, Colorado Springs", "B-LOC O B-LOC I-LOC", ["Denver", "Colorado Springs"]),
        ("A U.S. firm in America", "O B-LOC O O B-LOC", ["U.S.", "America"]),
    ],
)
def test_a_mention_grows_to_the_longest_known_name(text, tags, expected):
    known = {"denvercolorado", "labourparty", "southdenver", "aus", "inamerica"}
    found = widened(text, find_words(text), mentions_in(text, tags), lambda name: "".join(plain_words(name)) in known)
    assert [each.text for each in found] == [text[each.start : each.end] for each in found] == expected
