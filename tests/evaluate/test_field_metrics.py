"""`score` and `compare` on rankings, zero-shot labels, spans and sparse vectors, held to scikit-learn and SciPy."""

import json

import numpy as np
import pytest
import transformers
from scipy.stats import spearmanr
from sentence_transformers import CrossEncoder, SparseEncoder
from sklearn.metrics import accuracy_score, f1_score, ndcg_score

from shared.build.samples import read_samples
from shared.pipelines.scorer import unpacked
from tests.support.projects import add_round

from .conftest import NLI, TEXTS, write_csv, write_jsonl

LABELS = ["cat", "film", "soup"]
TAGS = ("O", "B-PER", "I-PER", "B-LOC")
QUERIES = [
    {
        "query": TEXTS[row],
        "documents": TEXTS[row + 1 : row + 14],
        "labels": [(row + at * at) % 7 // 3 for at in range(13)],
    }
    for row in range(12)
]


@pytest.fixture(scope="module")
def more(rounds, checkpoint):
    found = {
        "rerank/r1": (checkpoint(labels=("score",)), "rerank"),
        "rerank/r2": (checkpoint(labels=("score",), seed=1), "rerank"),
        "topics/r1": (checkpoint(labels=NLI), "zero_shot"),
        "topics/r2": (checkpoint(labels=NLI), "zero_shot"),
        "ner/r1": (checkpoint("bert", "token", TAGS), "token_classification"),
        "sparse/r1": (checkpoint("bert", "masked"), "sparse_embedding"),
    }
    for name, (model, mode) in found.items():
        add_round(rounds, name, model, mode=mode, **({"candidate_labels": ["tea"]} if name == "topics/r2" else {}))
    return {name: str(model) for name, (model, _) in found.items()}


@pytest.fixture
def scored(roundserve, more, tmp_path):
    def run(name, path, *flags):
        ran = roundserve("score", name, path, "--to", "jsonl", "--metrics", tmp_path / "metrics.json", *flags)
        return ran.records, json.loads((tmp_path / "metrics.json").read_text())["metrics"]

    return run


def ranking_metrics(model):
    encoder = CrossEncoder(model, device="cpu")
    scores = [encoder.predict([(row["query"], each) for each in row["documents"]]) for row in QUERIES]
    grades = [row["labels"] for row in QUERIES]
    firsts = [np.flatnonzero(np.array(own)[np.argsort(-each)])[0] for own, each in zip(grades, scores, strict=True)]
    return {"ndcg@10": ndcg_score(grades, scores, k=10), "mrr": np.mean(1 / (1 + np.array(firsts)))}


def test_rankings(scored, roundserve, more, tmp_path):
    before, after = ranking_metrics(more["rerank/r1"]), ranking_metrics(more["rerank/r2"])
    bad = [QUERIES[0] | change for change in ({"labels": [0] * 13}, {"labels": [1]}, {"documents": "one text"})]
    rows, metrics = scored("rerank/r1", write_jsonl(tmp_path / "rows.jsonl", QUERIES + bad))
    assert metrics == pytest.approx(before, abs=1e-5)
    for row, cause in zip(rows[-3:], ("no document is relevant", "a list of 13 grades", "JSON list"), strict=True):
        assert cause in row["error"]

    as_cells = [
        {"Query": row["query"], "Passages": json.dumps(row["documents"]), "Relevance": row["labels"]} for row in QUERIES
    ]
    found = roundserve("compare", "rerank/r1", "rerank/r2", write_csv(tmp_path / "rows.csv", as_cells), "--json")
    for name, each in json.loads(found.out)["metrics"].items():
        assert (each["before"], each["after"]) == pytest.approx((before[name], after[name]), abs=1e-5)


def test_relevant_and_other_documents_in_two_columns(scored, roundserve, more, tmp_path):
    encoder = CrossEncoder(more["rerank/r1"], device="cpu")
    scores = [encoder.predict([(row["query"], each) for each in row["documents"]]) for row in QUERIES]
    rows = [
        {"query": row["query"], "positive": row["documents"][0], "negative": row["documents"][1:]} for row in QUERIES
    ]
    expected = ndcg_score([[1] + [0] * 12] * len(rows), scores, k=10)
    numbered = [
        {"query": row["query"], "positive": row["positive"]}
        | {f"negative_{at}": each for at, each in enumerate(row["negative"], 1)}
        for row in rows
    ]
    for path in (
        write_jsonl(tmp_path / "rows.jsonl", rows),
        write_csv(tmp_path / "rows.csv", rows),
        write_csv(tmp_path / "numbered.csv", numbered),
        write_csv(tmp_path / "margins.csv", [row | {"label": 2.5} for row in rows]),
    ):
        assert scored("rerank/r1", path)[1]["ndcg@10"] == pytest.approx(expected, abs=1e-5)

    graded = [{"query": row["query"], "positive": row["positive"], "score": 0.9} for row in rows]
    found = roundserve("score", "rerank/r1", write_jsonl(tmp_path / "graded.jsonl", graded)).records
    assert [row["scores"] for row in found] == [pytest.approx(each[:1], abs=1e-5) for each in scores]


@pytest.mark.parametrize("value", [["it's", 'a "b"', "c, d", "\\"], ["one"], [3, 0, -7], [0.5, 1e-9], ["word"] * 40])
def test_a_cell_holds_a_list_as_json_or_as_pandas_writes_it(value):
    for cell in (json.dumps(value), str(value), str(np.array(value))):
        assert unpacked(cell) == value


@pytest.mark.parametrize(
    "cell", ["[sic] he said", "[a b]", str(np.arange(2000)), "{1, 2}", "[...]", "[" * 5000, "[b'a']"]
)
def test_any_other_cell_stays_text(cell):
    assert unpacked(cell) == cell


def test_a_file_of_rankings_calibrates_on_each_pair(tmp_path):
    samples = read_samples(write_jsonl(tmp_path / "rows.jsonl", QUERIES), pairs=True)
    assert samples == [[row["query"], each] for row in QUERIES for each in row["documents"]]


def test_a_file_of_tagged_words_calibrates_on_each_sentence(tmp_path):
    rows = [{"tokens": text.split(), "ner_tags": ["O"] * len(text.split())} for text in TEXTS]
    for path in (write_jsonl(tmp_path / "rows.jsonl", rows), write_csv(tmp_path / "rows.csv", rows)):
        assert read_samples(path, pairs=False) == [[text] for text in TEXTS]


def test_a_pair_a_row_is_correlated(scored, more, tmp_path):
    rows = [{"query": TEXTS[0], "document": text, "label": at % 4} for at, text in enumerate(TEXTS[:20])]
    expected = CrossEncoder(more["rerank/r1"], device="cpu").predict([(TEXTS[0], text) for text in TEXTS[:20]])
    found, metrics = scored("rerank/r1", write_csv(tmp_path / "rows.csv", rows))
    assert [row["prediction"] for row in found] == pytest.approx(expected, abs=1e-5)
    assert metrics["spearman"] == pytest.approx(spearmanr([row["label"] for row in rows], expected)[0], abs=0.02)


def test_zero_shot_takes_its_labels_from_the_file_or_a_flag(scored, roundserve, more, tmp_path):
    theirs = transformers.pipeline("zero-shot-classification", more["topics/r1"])
    true = [LABELS[at % 3] for at in range(15)]
    path = write_csv(
        tmp_path / "rows.csv", [{"text": text, "topic": each} for text, each in zip(TEXTS, true, strict=False)]
    )
    best = [each["labels"][0] for each in theirs(TEXTS[:15], LABELS)]
    expected = {"accuracy": accuracy_score(true, best), "macro_f1": f1_score(true, best, average="macro")}
    assert scored("topics/r1", path)[1] == pytest.approx(expected)

    rows, _ = scored(
        "topics/r1", path, "--label-column=", "--labels", "tea,dog", "--multi-label", "--template", "It is {}."
    )
    for row, each in zip(
        rows, theirs(TEXTS[:15], ["tea", "dog"], hypothesis_template="It is {}.", multi_label=True), strict=True
    ):
        assert [row[f"prob_{label}"] for label in each["labels"]] == pytest.approx(each["scores"], abs=1e-5)
    assert "--labels A,B" in roundserve("score", "topics/r1", path, "--label-column=", status=1).err
    for command in (["score", "ner/r1", path], ["predict", "ner/r1", "A text"]):
        assert "are for zero_shot" in roundserve(*command, "--labels", "a,b", status=1).err
    assert "must have {}" in roundserve("score", "topics/r1", path, "--template", "It is.", status=1).err
    assert "cannot be told apart" in roundserve("score", "topics/r1", path, "--labels", "US,us", status=1).err
    assert "twice" in roundserve("new-round", "topics", "--labels", "tea,tea", status=1).err
    compared = roundserve("compare", "topics/r1", "topics/r2", path, "--labels", ",".join(LABELS), "--json")
    assert json.loads(compared.out)["metrics"]["accuracy"]["after"] == pytest.approx(expected["accuracy"])


def test_span_f1_from_spans_or_from_tags(scored, more, tmp_path):
    theirs = transformers.pipeline("token-classification", more["ner/r1"], aggregation_strategy="first")
    predicted = {
        (at, each["start"], each["end"], each["entity_group"]) for at, row in enumerate(theirs(TEXTS)) for each in row
    }
    true, spans, tagged = set(), [], []
    for at, text in enumerate(TEXTS):
        words, kind = text.split(), ("PER", "LOC", "DATE")[at % 3]
        own = [[0, len(" ".join(words[: 1 + at % 2])), kind]] * (at % 5 > 0)
        true |= {(at, *each) for each in own}
        spans.append(
            {"text": text, "entities": [dict(zip(("start", "end", "label"), each, strict=True)) for each in own]}
        )
        tags = [f"B-{kind}", *[f"I-{kind}"] * (at % 2)] * len(own) + ["O"] * len(words)
        tagged.append({"tokens": words, "ner_tags": tags[: len(words)]})
    right = len(true & predicted)
    assert right
    expected = {
        "precision": right / len(predicted),
        "recall": right / len(true),
        "f1": 2 * right / (len(true) + len(predicted)),
    }
    printed = [{"pieces": np.array(row["tokens"]), "tags": row["ner_tags"]} for row in tagged]
    for path, *flags in (
        [write_jsonl(tmp_path / "spans.jsonl", spans)],
        [write_jsonl(tmp_path / "tags.jsonl", tagged), "--text-column", "tokens"],
        [write_csv(tmp_path / "both.csv", [{"text": "Not these words."} | row for row in tagged])],
        [write_csv(tmp_path / "numpy.csv", printed), "--text-column", "pieces"],
    ):
        metrics = scored("ner/r1", path, *flags)[1]
        assert {name: metrics[name] for name in expected} == pytest.approx(expected)


def test_tags_line_up_with_listed_words_and_need_names(scored, tmp_path):
    rows = [{"tokens": ["New York", "soup"], "tags": tags} for tags in (["B-DATE", "O"], [3, 0])]
    (named, numbered), _ = scored("ner/r1", write_jsonl(tmp_path / "rows.jsonl", rows))
    assert named["missed_entities"] == 1
    assert "what its numbers mean" in numbered["error"]


def test_sparse_similarity(scored, roundserve, more, tmp_path):
    encoder = SparseEncoder(more["sparse/r1"], device="cpu")
    dots = encoder.similarity_pairwise(encoder.encode(TEXTS[:10]), encoder.encode(TEXTS[10:20])).tolist()
    pairs = [{"sentence1": TEXTS[at], "sentence2": TEXTS[at + 10], "score": at} for at in range(10)]
    rows, metrics = scored("sparse/r1", write_csv(tmp_path / "rows.csv", pairs))
    assert [row["dot_product"] for row in rows] == pytest.approx(dots, rel=1e-4)
    assert metrics["spearman"] == pytest.approx(spearmanr(range(10), [row["similarity"] for row in rows])[0], abs=0.02)
    texts = write_jsonl(tmp_path / "texts.jsonl", [{"text": text} for text in TEXTS[:5]])
    assert json.loads(roundserve("compare", "sparse/r1", "sparse/r1", texts, "--json").out)["changed"] == 0


def test_kinds_topics_and_grades_under_the_file_s_own_names(scored, roundserve, tmp_path):
    def metrics(name, rows, *flags):
        report = tmp_path / "report.html"
        found = scored(name, write_jsonl(tmp_path / "rows.jsonl", rows), "--report", report, "--examples", 1, *flags)
        assert "--strength:" in report.read_text()
        return found[1]

    def tagged(kind):
        return [{"text": text, "spans": [[0, len(text.split()[0]), kind]]} for text in TEXTS[:10]]

    assert metrics("ner/r1", tagged("Person"), "--label-map", "PERSON=per") == metrics("ner/r1", tagged("PER"))
    assert (
        "Person=LABEL"
        in roundserve("score", "ner/r1", write_jsonl(tmp_path / "x.jsonl", tagged("Person")), status=1).err
    )

    def topics(names):
        return [{"text": text, "label": names[at % 2]} for at, text in enumerate(TEXTS[:6])]

    flag = f"--label-map=A={LABELS[0]},B={LABELS[1]}"
    assert metrics("topics/r1", topics("ab"), flag) == metrics("topics/r1", topics(LABELS))

    named = [row | {"labels": [f"grade {each}" for each in row["labels"]]} for row in QUERIES]
    flags = {f"--label-map=grade {each}={each}" for row in QUERIES for each in row["labels"]}
    assert metrics("rerank/r1", named, *flags) == metrics("rerank/r1", QUERIES)
