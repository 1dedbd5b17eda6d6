import json
from itertools import combinations, pairwise

import pytest

from shared.errors import BuildError, ConfigError
from shared.pipelines.entity_linking.mentions import find_mentions, find_words
from shared.pipelines.entity_linking.pairs import find_pairs
from shared.pipelines.entity_linking.relations import Relation, check_kinds, read_relations
from shared.pipelines.entity_linking.triplets import entailment_column
from tests.support.projects import CHECKOUT

BORN = {"name": "Born_In", "templates": ["{subject} was born in {object}."]}
NAMES = ("Ann", "Bo", "Cy", "Oslo", "Garn")


def pairs_in(text):
    words = find_words(text)
    tags = ["B-PER" if text[start:end].startswith(NAMES) else "O" for start, end in words]
    return list(find_pairs(text, words, find_mentions(text, words, tags)))


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("", []),
        ("Ann slept. Bo met Cy! Oslo waited.", [("Bo", "Cy", "Bo met Cy!")]),
        ("Ann met Sen. Garn today. Bo left.", [("Ann", "Garn", "Ann met Sen. Garn today.")]),
        ('Ann said "go." Bo went.', []),
        ('Ann left. "Bo, see Cy."', [("Bo", "Cy", '"Bo, see Cy."')]),
        ('"Is it Ann?" asked Bo', [("Ann", "Bo", '"Is it Ann?" asked Bo')]),
        ("Ann paid 2.5 to\nBo\n\nCy", [("Ann", "Bo", "Ann paid 2.5 to\nBo")]),
        ("Ann is in Oslo.\nBo is not.", [("Ann", "Oslo", "Ann is in Oslo.")]),
        ("Ann is Ann", []),
    ],
)
def test_a_pair_is_two_names_in_one_sentence(text, expected):
    assert [(each.first.text, each.second.text, each.sentence) for each in pairs_in(text)] == expected


def test_a_sentence_has_no_more_pairs_than_words_and_keeps_the_nearest():
    names = [f"Bo{number}" for number in range(2000)]
    found = [(each.first.text, each.second.text) for each in pairs_in(" ".join(names))]
    assert found == [*pairwise(names), ("Bo0", "Bo2")]
    assert {(each.first.text, each.second.text) for each in pairs_in(" and ".join(NAMES[:4]))} == {
        *combinations(NAMES[:4], 2)
    }


def test_a_huge_word_does_not_become_a_huge_premise():
    huge = "a" * 40_000
    (pair,) = pairs_in(f"{huge} Ann met Bo {huge} Cy")
    assert pair.sentence == f"{'a' * 199} Ann met Bo {'a' * 199}"


def test_a_name_is_not_read_as_a_template():
    relation = Relation("Likes", ["{0} {object} is liked by {subject}"])
    assert relation.statements("{object}", r"\1") == [r"{0} \1 is liked by {object}"]


@pytest.mark.parametrize(
    ("lines", "cause"),
    [
        ([], "holds no relations"),
        (["Born_In"], "line 1: it holds a string"),
        ([BORN, BORN], "line 2: an earlier line has the name 'Born_In'"),
        ([{"name": "A"}], "'templates' is missing"),
        ([BORN | {"name": " "}], "'name' is empty"),
        ([BORN | {"templates": []}], "'templates' is empty"),
        ([BORN | {"templates": "{subject} {object}"}], "'templates' must be a list"),
        ([BORN | {"templates": ["{subj} was born in {object}"]}], "must hold {subject} and {object}"),
        ([BORN | {"templates": ["{subject} {object}" + "!" * 200]}], "keep it to 200"),
        ([BORN | {"subjects": ["PER"]}], "did you mean 'subject'"),
        ([BORN | {"threshold": 80}], "from 0 to 1"),
    ],
)
def test_a_mistake_in_the_list_is_named(tmp_path, lines, cause):
    (path := tmp_path / "relations.jsonl").write_text("".join(json.dumps(each) + "\n" for each in lines))
    with pytest.raises(ConfigError) as raised:
        read_relations(path)
    assert cause in str(raised.value)


def test_a_list_written_over_several_lines_is_refused_with_advice(tmp_path):
    (path := tmp_path / "relations.jsonl").write_text(json.dumps([BORN], indent=1))
    with pytest.raises(ConfigError, match=r"line 1: not valid JSON.*one whole object a line"):
        read_relations(path)


def test_a_kind_must_be_one_that_is_tagged():
    starter = read_relations(CHECKOUT / "tasks/entities/r1/relations.jsonl")
    check_kinds(starter, {"PER", "ORG", "LOC", "MISC"})
    with pytest.raises(BuildError, match=r"'Work_For' names the kind 'PER'.*choose from: GPE, ORG, PERSON"):
        check_kinds(starter, {"PERSON", "ORG", "GPE"})


def test_the_label_for_entailment_is_found_by_its_name():
    assert entailment_column(["CONTRADICTION", "NEUTRAL", "ENTAILMENT"]) == 2
    assert entailment_column(["not_entailment", "entailment"]) == 1
    with pytest.raises(BuildError, match="'relation_reader' must be an entailment model"):
        entailment_column(["LABEL_0", "LABEL_1", "LABEL_2"])
