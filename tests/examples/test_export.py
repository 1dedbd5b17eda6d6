"""What `examples export` writes, as `datasets`, the csv module and scipy see it."""

import csv
import json
import random
from contextlib import closing
from itertools import combinations
from pathlib import Path

import pytest
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from shared.examples.splits import Candidate, Splitter
from tests.examples.made import attempt, question, traffic, validated

UNREVIEWED = ("--agreements", 0)


def files(folder="data"):
    return {path.stem: list(map(json.loads, path.read_bytes().splitlines())) for path in Path(folder).glob("*.jsonl")}


def test_only_validated_sound_and_distinct_examples_are_written(store, examples):
    kept = validated(store, attempt("A dull plot."))
    validated(store, attempt("a  DULL plot. ", "Negative", author="other"))
    both = [validated(store, attempt("So so.", label, author=label)).id for label in ("negative", "positive")]
    validated(store, attempt("Forged.", verified=False))
    validated(store, attempt("Half \ud83d"))
    store.review(validated(store, attempt("Flagged.")).id, "third", "flag")
    store.review(store.save(attempt("One review.")).id, "first", "agree")
    notes = examples("export", "--out", "data").err
    row = {"id": kept.id, "text": "A dull plot.", "label": "negative", "round": "sentiment/r1", "fooled": True}
    assert files() == {"train": [row | {"author": "writer"}]}
    for note in ("1 duplicate", f"different labels: {both[0]}, {both[1]}", "surrogate", "too few", "no dev or test"):
        assert note in notes


def test_splits_are_seeded_and_share_no_person_or_passage(store, examples, load_dataset):
    def asked(at):
        passage = f"The key of {at // 10 // 2 if at < 100 else at} is in the shed."  # the first ten writers pair up
        return question(f"Where, {at}?", passage, ["", "SHED"][at % 2], author=f"writer-{at // 10}")

    store.save_all([*map(asked, range(400)), question("Who?", "Nobody.", "the cook")])
    assert "not in the passage" in examples("export", "qa", "--out", "data", *UNREVIEWED).err
    data = load_dataset("data")
    assert sum(data.num_rows.values()) == 400
    assert data.num_rows == pytest.approx({"train": 320, "validation": 40, "test": 40}, abs=19)  # under one group
    for first, second in combinations(data.values(), 2):
        assert set(first["author"]).isdisjoint(second["author"])
        assert set(first["context"]).isdisjoint(second["context"])
    for row in data["test"]:
        answer = {"text": ["shed"], "answer_start": [row["context"].index("shed")]}
        assert row["answers"] == (answer if int(row["question"][7:-1]) % 2 else {"text": [], "answer_start": []})
    examples("export", "qa", "--out", "again", *UNREVIEWED)
    assert files("again") == files()
    examples("export", "qa", "--out", "again", "--seed", 1, *UNREVIEWED)
    assert {row["author"] for row in files("again")["test"]} != set(data["test"]["author"])


@pytest.mark.parametrize("seed", range(20))
def test_groups_are_the_connected_components(tmp_path, seed):
    choose = random.Random(seed)
    links = [(choose.randrange(30), 30 + choose.randrange(30)) for _ in range(choose.randrange(1, 60))]
    _, component = connected_components(coo_array(([1] * len(links), tuple(zip(*links, strict=True))), shape=(60, 60)))
    with closing(Splitter(tmp_path / "scratch.db", seed)) as splitter:
        splitter.add(Candidate(at, [str(at)], [], *map(str, link), str(at)) for at, link in enumerate(links))
        splitter.drop_duplicates()
        groups = splitter.group()
        sizes = splitter.deal({"train": 0.8, "dev": 0.1, "test": 0.1})
        dealt = {name: [component[links[int(line)][0]] for line in splitter.lines(name)] for name in sizes}
    assert groups == len({component[person] for person, _ in links}) == sum(len(set(each)) for each in dealt.values())
    assert sizes == {name: len(each) for name, each in dealt.items() if each}
    assert (sum(sizes.values()), len(sizes)) == (len(links), min(groups, 3))


def test_a_name_in_two_spellings_is_in_one_split(store, examples):
    store.save_all([attempt("One.", author="Writer"), attempt("Two.", author="writer")])
    examples("export", "--out", "data", *UNREVIEWED)
    assert [len(rows) for rows in files().values()] == [2]


def test_traffic_is_grouped_by_uid_which_is_not_written(store, examples):
    for at in range(6):
        id = store.save(traffic(request={"text": f"Text {at}", "uid": f"user-{at % 2}"})).id
        examples("queue", "--id", id)
        store.propose(id, "proposer", "negative")
    examples("export", "--out", "data", *UNREVIEWED)
    assert sorted(sorted(int(row["text"][-1]) for row in rows) for rows in files().values()) == [[0, 2, 4], [1, 3, 5]]
    assert "user-" not in json.dumps(files())


def test_text_stays_text(store, examples, load_dataset):
    texts = ["=1+1", "@SUM(A1)", "-2+3", "\t=A1", 'a;=1,"b"\r\nc', "None", "007", "2026-01-01", "é 😀 \u2028 x"]
    store.save_all(attempt(text, [], author=f"=writer{at % 8}") for at, text in enumerate(texts))
    store.save(attempt("Both.", ["negative", "positive"], author="other"))
    examples("export", "--out", "data", *UNREVIEWED)
    assert {text for split in load_dataset("data").values() for text in split["text"]} == {*texts, "Both."}
    examples("export", "--out", "data", "--format", "csv", "--splits", "100/0/0", *UNREVIEWED)
    assert sorted(path.name for path in Path("data").iterdir()) == ["README.md", "train.csv"]
    with Path("data/train.csv").open(encoding="utf-8-sig", newline="") as file:
        rows = list(csv.DictReader(file))
    assert {row["text"] for row in rows} == {*(f"'{text}" for text in texts[:4]), *texts[4:], "Both."}
    assert not any(cell.startswith(tuple("=@+-\t")) for row in rows for cell in row.values())
    assert list(load_dataset("data")["train"]["text"]) == [row["text"] for row in rows]


def test_an_export_that_cannot_be_made_says_why_and_loses_nothing(store, examples):
    store.save_all([attempt(), question("Where?", "Here.", "Here")])
    assert "2 reviewers agree" in examples("export", "--out", "data", status=1).err
    assert "qa, sentiment" in examples("export", "--out", "data", *UNREVIEWED, status=1).err
    Path("train.csv").write_text("mine")
    assert "would be lost" in examples("export", "qa", "--out", ".", *UNREVIEWED, status=1).err
    examples("export", "sentiment", "--out", "data", *UNREVIEWED)
    before = files()
    store.save(attempt(label=["negative"], round=2))
    assert "name one round" in examples("export", "sentiment", "--out", "data", *UNREVIEWED, status=1).err
    assert (files(), Path("train.csv").read_text()) == (before, "mine")
