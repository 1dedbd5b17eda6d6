"""`score` from and to workbooks, Parquet and gzip."""

import errno
import gzip
import json
import zipfile
from datetime import date

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from openpyxl import Workbook

from shared.evaluate.score import scoring
from tests.evaluate.conftest import NLI, TEXTS, write_csv, write_jsonl
from tests.support.tables import class_label, read_xlsx, write_parquet, write_workbook, write_xlsx

RECORDS = [{"id": f"{at:03}", "text": TEXTS[at % 60], "label": at % 2} for at in range(300)]


def write_gzip(path, records):
    path.write_bytes(gzip.compress(write_jsonl(path, records).read_bytes()))
    return path


FORMATS = {
    "xlsx": (write_xlsx, lambda path: [row | {"error": row["error"] or None} for row in read_xlsx(path)]),
    "parquet": (write_parquet, lambda path: pq.read_table(path).to_pylist()),
    "jsonl.gz": (write_gzip, lambda path: list(map(json.loads, gzip.decompress(path.read_bytes()).splitlines()))),
}


@pytest.mark.fault
@pytest.mark.parametrize("suffix", FORMATS)
def test_an_interrupted_run_ends_with_the_plain_files_rows_and_metrics(roundserve, tmp_path, monkeypatch, suffix):
    def run_one_batch(service, scorer, rows):
        if rows[0].cells["id"] != "000":
            raise KeyboardInterrupt
        return run(service, scorer, rows)

    plain = roundserve("score", "sentiment/r1", write_jsonl(tmp_path / "plain.jsonl", RECORDS))
    (write, read), out, run = FORMATS[suffix], tmp_path / f"out.{suffix}", scoring.run
    words = ["score", "sentiment/r1", write(tmp_path / f"in.{suffix}", RECORDS), "--out", out]
    with monkeypatch.context() as patch:
        patch.setattr(scoring, "run", run_one_batch)
        roundserve(*words, status=130)
    with (out if out.exists() else tmp_path / f"{out.name}.partial").open("ab") as file:
        file.write(b"half a batch")

    resumed = roundserve(*words)

    assert "after row 256" in resumed.err
    assert read(out) == plain.records
    assert "accuracy" in resumed.out and resumed.out in plain.err
    assert [path.name for path in tmp_path.glob("*out.*")] == [out.name]


@pytest.mark.fault
def test_a_disk_that_fills_at_the_end_costs_no_row(roundserve, tmp_path, monkeypatch):
    def save_half(book, path):
        save(book, path)
        path.write_bytes(path.read_bytes()[:500])
        raise OSError(errno.ENOSPC, "No space left on device")

    out, save = tmp_path / "out.xlsx", Workbook.save
    words = ["score", "sentiment/r1", write_csv(tmp_path / "in.csv", RECORDS[:9]), "--out", out]
    with monkeypatch.context() as patch:
        patch.setattr(Workbook, "save", save_half)
        assert "No space left on device. Fix that" in roundserve(*words, status=1).err
    assert sorted(path.name for path in tmp_path.glob("*out.*")) == ["out.xlsx.partial", "out.xlsx.progress"]
    out.write_text("mine")
    assert "move that away" in roundserve(*words, status=1).err
    out.unlink()
    monkeypatch.delattr(scoring, "run")
    roundserve(*words)
    assert [row["id"] for row in read_xlsx(out)] == [row["id"] for row in RECORDS[:9]]


def test_text_stays_text_in_a_workbook(roundserve, tmp_path):
    texts = ["=1+1", "@A1", "#N/A", "007", "1/2", "TRUE", " a\r\nb\x01 ", "_x0041_", "<r>a</r>", "http://a.example 🙂"]
    path, out = tmp_path / "in.jsonl", tmp_path / "out.xlsx"
    write_jsonl(path, [{"text": text, "=id": 2**60, "tags": ["a"]} for text in texts])
    roundserve("score", "sentiment/r1", path, "--out", out)
    assert [(row["text"], row["=id"], row["tags"]) for row in read_xlsx(out)] == [
        (text, str(2**60), '["a"]') for text in texts
    ]
    assert b"<f>" not in zipfile.ZipFile(out).read("xl/worksheets/sheet1.xml")
    assert [row["text"] for row in roundserve("score", "sentiment/r1", out, "--to", "jsonl").records] == texts


def test_a_workbooks_dates_and_numbers_stay_so(roundserve, tmp_path):
    rows = [["Survey"], [], ["text", "on", "stars"], ["good day", date(2024, 1, 31), 4.5], ["tea", None, None]]
    path = write_workbook(tmp_path / "in.xlsx", {"Old": rows, "New": rows})
    words = ["score", "sentiment/r1", path, "--sheet", "new", "--out"]
    assert "as xlsx, sheet 'New', under the header on line 3" in roundserve(*words, tmp_path / "out.xlsx").err
    assert [(row["on"], row["stars"]) for row in read_xlsx(tmp_path / "out.xlsx")] == [(rows[3][1], 4.5), ("", "")]
    roundserve(*words, tmp_path / "out.parquet")
    assert pq.read_table(tmp_path / "out.parquet")["stars"].to_pylist() == [4.5, None]
    roundserve(*words, tmp_path / "out.csv")
    assert (tmp_path / "out.csv").read_text().startswith("\ufefftext,on,stars,prediction")


def test_parquet_keeps_its_own_types_and_metadata(roundserve, tmp_path):
    columns = {
        "text": ["tea", None, "soup"],
        "image": [b"\xff", None, b""],
        "at": pa.array([1, None, 2], "timestamp[ns]"),
    }
    pq.write_table(pa.table(columns, metadata={"mine": "kept"}), tmp_path / "in.parquet")
    roundserve("score", "embed/r1", tmp_path / "in.parquet", "--out", tmp_path / "out.parquet")
    scored = pq.read_table(tmp_path / "out.parquet")
    assert scored.select(list(columns)).equals(pa.table(columns).take([0, 2]))
    assert scored.schema.metadata[b"mine"] == b"kept"
    printed = roundserve("score", "embed/r1", tmp_path / "in.parquet").records
    assert scored["embedding"].to_pylist() == [row["embedding"] for row in printed]


def test_a_parquet_column_gets_the_type_that_fits_every_row(roundserve, tmp_path):
    first = {"wider": 1, "late": None, "mixed": 1, "long": 2**60 + 1, "empty": {}, "half": "\ud83c", "keys": {"a": 1}}
    last = {"wider": 0.5, "late": [1], "mixed": "one", "long": 0.5, "keys": {"b": "x"}}
    path = write_jsonl(tmp_path / "in.jsonl", [{"text": "tea"} | row for row in [first] * 256 + [last]])
    roundserve("score", "sentiment/r1", path, "--out", tmp_path / "out.parquet")
    assert pq.read_table(tmp_path / "out.parquet", columns=list(first))[-2:].to_pydict() == {
        "wider": [1, 0.5],
        "late": [None, [1]],
        "mixed": ["1", "one"],
        "long": [str(2**60 + 1), "0.5"],
        "empty": ["{}", None],
        "half": ["\\ud83c", None],
        "keys": [{"a": 1, "b": None}, {"a": None, "b": "x"}],
    }


def test_a_data_sets_own_order_of_labels_counts(roundserve, tmp_path):
    theirs = ("entailment", "neutral", "contradiction")
    rows = [{"premise": TEXTS[at], "hypothesis": TEXTS[-at], "label": at % 4 - 1} for at in range(8)]
    path = write_parquet(tmp_path / "in.parquet", rows, label=class_label(*theirs))
    named = [row | {"label": [*theirs, None][row["label"]]} for row in rows]
    expected = roundserve("score", "nli/r1", write_jsonl(tmp_path / "in.jsonl", named)).records
    assert roundserve("score", "nli/r1", path).records == expected
    compared = json.loads(roundserve("compare", "nli/r1", "nli/r1", path, "--json").out)
    assert compared["metrics"]["accuracy"]["after"] == pytest.approx(sum(bool(row["correct"]) for row in expected) / 6)

    unknown = roundserve("score", "nli/r1", write_parquet(path, rows, label=class_label("no", "yes", "maybe")))
    assert "no is contradiction, yes is entailment" in unknown.err
    assert [row["correct"] for row in unknown.records[1:4]] == [
        row["prediction"] == name for row, name in zip(unknown.records[1:4], NLI, strict=True)
    ]


def test_an_output_that_cannot_be_is_refused_before_any_row_is_scored(roundserve, tmp_path):
    path = write_jsonl(tmp_path / "in.jsonl", ["tea", "a" * 32_768])
    for flags, message in [
        (["--out", tmp_path / "out.xlsx"], "'text' on line 2 takes 32,768 characters"),
        (["--out", tmp_path / "out.xls"], "cannot write .xls"),
        (["--out", tmp_path / "out.parquet.gz"], "pass --out NAME.parquet"),
        (["--to", "xlsx"], "pass --out NAME.xlsx"),
        (["--sheet", "One"], "--sheet is for workbooks"),
    ]:
        assert message in roundserve("score", "sentiment/r1", path, *flags, status=1).err
    assert list(tmp_path.iterdir()) == [path]
