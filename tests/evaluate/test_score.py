"""`roundserve score` in every mode, against transformers, scikit-learn and SciPy."""

import json
import subprocess
import sys

import numpy as np
import pytest
from scipy.stats import pearsonr, spearmanr
from sklearn.metrics import accuracy_score, confusion_matrix, f1_score

from tests.evaluate.conftest import NLI, TAGS, TEXTS, write_csv, write_jsonl
from tests.support.checkpoints import Reference
from tests.support.projects import CHECKOUT, add_round


@pytest.fixture
def measured(roundserve, tmp_path):
    """Scores the records; returns the scored records and the metrics."""

    def run(round, records, write=write_jsonl):
        path, metrics = write(tmp_path / ("in.csv" if write is write_csv else "in.jsonl"), records), tmp_path / "m.json"
        ran = roundserve("score", round, path, "--to", "jsonl", "--metrics", metrics)
        return ran.records, json.loads(metrics.read_text())["metrics"]

    return run


@pytest.mark.parametrize("pair", [{}, {"text_pair": "tea"}], ids=["single", "pair"])
def test_a_rounds_thresholds_decide(rounds, models, measured, pair):
    source = models["sentiment/r1"]
    scores = [Reference(source).prob(text, *pair.values())[1] for text in TEXTS[:5]]
    threshold = sum(sorted(scores)[-2:]) / 2
    add_round(rounds, "strict/r1", source, thresholds={"positive": threshold}, max_length=64)
    records, _ = measured("strict/r1", [{"text": text, **pair} for text in TEXTS[:5]])
    assert [each["prediction"] for each in records] == ["positive" if p > threshold else "negative" for p in scores]


def test_rows_keep_their_order_and_columns_and_match_transformers(roundserve, models, tmp_path):
    true = [at % 3 % 2 for at in range(len(TEXTS))]
    spelled = [[" NEGATIVE", "0", "0.0"], ["Positive", "1", "positive"]]
    records = [
        {"id": f"00{at}", "prediction": "mine", "text": text, "label": spelled[true[at]][at // 3 % 3]}
        for at, text in enumerate(TEXTS)
    ]
    ran = roundserve("score", "sentiment/r1", write_csv(tmp_path / "in.csv", records))

    reference = Reference(models["sentiment/r1"])
    prob = np.array([reference.prob(text) for text in TEXTS])
    predicted = prob.argmax(axis=1)
    assert [{name: row[name] for name in records[0]} for row in ran.table] == records
    np.testing.assert_allclose([float(row["prob_positive"]) for row in ran.table], prob[:, 1], atol=1e-5)
    assert [row["prediction_2"] for row in ran.table] == [("negative", "positive")[each] for each in predicted]
    printed = " ".join(ran.err.split())
    assert f"accuracy {accuracy_score(true, predicted):.4f}" in printed
    assert f"macro F1 {f1_score(true, predicted, average='macro'):.4f}" in printed
    assert f"{f1_score(true, predicted, average=None)[0]:.4f} positive" in printed
    assert "negative {} {} positive {} {}".format(*confusion_matrix(true, predicted).ravel()) in printed


def test_a_messy_spreadsheet_gets_the_clean_files_scores(roundserve, tmp_path):
    clean = write_jsonl(tmp_path / "clean.jsonl", [{"text": text} for text in ("NA", "good;\nday", "bad, cold")])
    messy = tmp_path / "messy.csv"
    messy.write_bytes('Survey;\r\n;\r\nid;Text\r\n1;NA\r\n2;"good;\nday"\r\n3;bad, cold\r\n'.encode("utf-8-sig"))
    expected = [row["prob_positive"] for row in roundserve("score", "sentiment/r1", clean).records]
    roundserve("score", "sentiment/r1", messy, "--out", tmp_path / "out.csv")
    assert (tmp_path / "out.csv").read_bytes().startswith(b"\xef\xbb\xbfid,Text,")
    assert [float(row["prob_positive"]) for row in roundserve("score", "sentiment/r1", messy).table] == expected


def test_formulas_stay_text_in_a_spreadsheet_and_as_typed_in_json(roundserve, tmp_path):
    formulas = ["=1+1", "+A1", "-2+3", "@SUM(A1)", " =1", "\tx", "\r=1"]
    plain = ["-1.5", "a <b>bold</b> & plain", "a\r=1"]
    path = write_jsonl(tmp_path / "in.jsonl", [{"text": text, "=head": 1} for text in formulas + plain])
    table = roundserve("score", "sentiment/r1", path, "--to", "csv").table
    assert [row["text"] for row in table] == [f"'{text}" for text in formulas] + plain
    assert "'=head" in table[0]
    assert [row["text"] for row in roundserve("score", "sentiment/r1", path).records] == formulas + plain


def test_a_bad_row_gets_an_error_cell_and_the_rest_go_on(roundserve, tmp_path):
    lines = {
        '{"text": "good", "label": 1}': None,
        '{"text": "cut off': "not JSON",
        '{"text": " "}': "'text' holds no text",
        '{"text": "tea \\ud83c time"}': "lone surrogate",
        json.dumps({"text": "ab" * 60_000}): "at most 100,000",
        '{"text": "good", "label": 2}': "not one of negative (0), positive (1)",
        json.dumps({"text": "pebble " * 900}): None,
    }
    (tmp_path / "in.jsonl").write_text("\n".join(lines))
    ran = roundserve("score", "sentiment/r1", tmp_path / "in.jsonl")
    for record, expected in zip(ran.records, lines.values(), strict=True):
        assert expected in record["error"] if expected else record["error"] is None
    assert [record["truncated"] for record in ran.records] == [False, None, None, None, None, False, True]
    assert ran.records[1]["unreadable"] == '{"text": "cut off'
    assert ran.records[3]["text"] == "tea \ud83c time"
    assert "4 rows could not be scored. The first, on line 2" in ran.err
    assert "1 row had a label that the metrics leave out" in ran.err
    assert "no row" in roundserve("score", "sentiment/r1", write_jsonl(tmp_path / "x.jsonl", [""]), status=1).err


def test_the_playgrounds_download_is_scored_with_its_premises(measured, models):
    extra = {"fooled": False, "request": {"hypothesis": "x"}, "reply": {"label": "neutral"}}
    records = [{"hypothesis": text, "context": TEXTS[-at], **extra} for at, text in enumerate(TEXTS[:8])]
    for at, record in enumerate(records[2:]):
        record["label"] = NLI[at % 3]
    scored, metrics = measured("nli", records)
    reference = Reference(models["nli/r1"])
    prob = np.array([reference.prob(each["context"], each["hypothesis"]) for each in records])
    np.testing.assert_allclose([[each[f"prob_{name}"] for name in NLI] for each in scored], prob, atol=1e-5)
    assert metrics["accuracy"] == pytest.approx(accuracy_score([0, 1, 2] * 2, prob[2:].argmax(axis=1)))
    assert scored[0]["reply"] == extra["reply"] and scored[0]["correct"] is None


@pytest.mark.parametrize("style", ["names", "indices", "ticks", "columns"])
def test_multi_label(measured, models, style):
    true = np.array([[at >> bit & 1 for bit in range(3)] for at in range(16)])
    labels = {
        "names": lambda ticks: {"labels": "; ".join(np.compress(ticks, TAGS)).upper()},
        "indices": lambda ticks: {"labels": np.flatnonzero(ticks).tolist()},
        "ticks": lambda ticks: {"labels": ticks},
        "columns": lambda ticks: dict(zip(TAGS, ticks, strict=True)),
    }[style]
    _, metrics = measured(
        "tags", [{"text": TEXTS[at], **labels(each)} for at, each in enumerate(true.tolist())], write_csv
    )
    reference = Reference(models["tags/r1"])
    predicted = np.array([(reference.logits(text) > 0).tolist() for text in TEXTS[:16]])
    expected = {f"{kind}_f1": f1_score(true, predicted, average=kind) for kind in ("micro", "macro")}
    assert metrics == pytest.approx(expected | {"exact_match": accuracy_score(true, predicted)})


def test_one_output_is_yes_or_no_unless_the_labels_are_scores(measured, models):
    reference = Reference(models["toxic/r1"])
    labels = [True, 0, "Toxic", "no", 1, 1]
    _, metrics = measured("toxic", [{"text": TEXTS[at], "label": label} for at, label in enumerate(labels)])
    predicted = [bool(reference.logits(text) > 0) for text in TEXTS[:6]]
    assert metrics["accuracy"] == pytest.approx(accuracy_score([1, 0, 1, 0, 1, 1], predicted))

    pairs = [{"sentence1": TEXTS[at], "sentence2": TEXTS[-at], "score": at % 5 / 2} for at in range(20)]
    scores = [float(reference.logits(each["sentence1"], each["sentence2"]).sigmoid()) for each in pairs]
    expected = pearsonr([each["score"] for each in pairs], scores).statistic
    assert measured("toxic", pairs)[1]["pearson"] == pytest.approx(expected, abs=2e-3)


def test_embeddings_give_vectors_for_texts_and_cosines_for_pairs(measured, models):
    reference = Reference(models["embed/r1"], "hidden")
    vectors = np.array([reference.model(**reference.encode(text))[0][0].mean(0).tolist() for text in TEXTS[:21]])
    vectors /= np.linalg.norm(vectors, axis=1, keepdims=True)
    found = np.array([each["embedding"] for each in measured("embed", TEXTS[:21])[0]])
    np.testing.assert_allclose(found / np.linalg.norm(found, axis=1, keepdims=True), vectors, atol=1e-5)

    true, cosines = [at % 4 for at in range(20)], (vectors[:-1] * vectors[1:]).sum(axis=1)
    pairs = [{"sentence1": TEXTS[at], "sentence2": TEXTS[at + 1], "score": score} for at, score in enumerate(true)]
    scored, metrics = measured("embed", pairs)
    np.testing.assert_allclose([each["similarity"] for each in scored], cosines, atol=1e-5)
    assert metrics["spearman"] == pytest.approx(spearmanr(true, cosines.round(4)).statistic)


def test_answers_are_held_to_squads_metrics_in_each_spelling(measured):
    question = {"context": "key shed soup cold good day tea time", "question": "where is the key"}
    ((found,), _) = measured("qa", [question])
    answer = found["prediction"]
    assert answer == question["context"][found["start"] : found["end"]] != ""
    doubled = answer + " zebra" * len(answer.split())  # all of the precision and half of the recall: F1 is 2/3
    answers = [f"The {answer.upper()}!", [{"text": "zebra"}, {"text": answer}], {"text": [doubled]}, []]
    scored, metrics = measured("qa", [{**question, "answers": each} for each in answers])
    assert [each["f1"] for each in scored] == [1, 1, 0.666667, 0]
    assert metrics == pytest.approx({"f1": (2 + 2 / 3) / 4, "exact_match": 0.5})


def test_links_are_right_when_span_and_entity_are(measured, rounds):
    ids = {each["text"]: f"Q{each['id']}" for each in map(json.loads, (rounds.root / "documents.jsonl").open())}
    text = ". ".join(TEXTS[:12]).title()
    ((found,), _) = measured("entities", [text])
    links = [span for span in found["predicted_spans"] if span[2] != "--NME--"]
    (start, end, title, _), by_title, moved, not_in_kb, *_ = links
    mentions = [
        {"start": start, "end": end, "entity_id": ids[title], "in_kb": True},
        by_title[:3],
        [moved[0], moved[1] + 1, moved[2]],
        {"start": not_in_kb[0], "end": not_in_kb[1], "entity_id": ids[not_in_kb[2]], "in_kb": False},
    ]
    _, metrics = measured("entities", [{"text": text, "mentions": mentions}])
    assert metrics == pytest.approx({"precision": 2 / len(links), "recall": 2 / 3, "f1": 4 / (len(links) + 3)})


def test_no_file_of_the_users_is_overwritten(roundserve, tmp_path):
    path = write_jsonl(tmp_path / "in.jsonl", ["good day"])
    (tmp_path / "link.jsonl").symlink_to(path)
    (tmp_path / "notes.csv").write_text("mine")
    for flags, message in [
        (["--out", tmp_path / "link.jsonl", "--overwrite"], "is the input file"),
        (["--metrics", path], "is the input file"),
        (["--out", tmp_path / "notes.csv"], "pass --overwrite"),
        (["--out", tmp_path / "missing" / "out.csv"], "no folder"),
    ]:
        assert message in roundserve("score", "sentiment/r1", path, *flags, status=1).err
    assert (path.read_text(), (tmp_path / "notes.csv").read_text()) == ('"good day"\n', "mine")


def test_a_pipe_is_scored_in_an_ascii_locale_and_only_rows_reach_standard_output(roundserve, monkeypatch, tmp_path):
    (tmp_path / "in.txt").write_text("crème 很好\ngood day\n", encoding="utf-8")
    expected = roundserve("score", "sentiment/r1", tmp_path / "in.txt").out
    for name, value in {"PYTHONPATH": CHECKOUT, "LC_ALL": "C", "PYTHONUTF8": 0, "PYTHONCOERCECLOCALE": 0}.items():
        monkeypatch.setenv(name, str(value))
    command = [sys.executable, "-m", "shared", "score", "sentiment/r1", "-"]
    ran = subprocess.run(command, input=(tmp_path / "in.txt").read_bytes(), capture_output=True, check=True)
    assert ran.stdout.decode() == expected
    assert len(expected.splitlines()) == 3


def test_the_rounds_function_decides_the_kind_of_metrics(rounds, models, measured):
    add_round(rounds, "raw/r1", models["toxic/r1"], function_to_apply="none", max_length=64)
    records, _ = measured("raw", TEXTS[:5])
    logits = [float(Reference(models["toxic/r1"]).logits(text)) for text in TEXTS[:5]]
    assert [float(each["prediction"]) for each in records] == pytest.approx(logits, abs=1e-3)

    add_round(rounds, "each/r1", models["nli/r1"], function_to_apply="sigmoid", max_length=64)
    ticks = np.array([(Reference(models["nli/r1"]).logits(text) > 0).tolist() for text in TEXTS[:5]]).reshape(5, 3)
    _, metrics = measured("each", [{"text": text, "label": list(NLI[:2])} for text in TEXTS[:5]])
    assert metrics["micro_f1"] == pytest.approx(f1_score([[1, 1, 0]] * 5, ticks, average="micro"))
