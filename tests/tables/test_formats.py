"""Workbooks, Parquet and gzip give the clean CSV's rows, or a message that names the cause."""

import gzip
import sys
import zipfile
from datetime import UTC, date, datetime
from decimal import Decimal

import openpyxl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from shared.build.samples import read_samples
from shared.errors import BuildError, DataError, MissingExtra
from shared.evaluate.inputs import open_table
from shared.pipelines.scorer import Columns
from shared.tables.columns import texts_in
from tests.support.tables import class_label, write_parquet, write_workbook, write_xlsx

from .test_table import CLEAN, JSON, ROWS

SHEET = [["id", "text", "label"], [1, "Crème, brûlée", "good"], [2, "NA", "bad"]]
RECORDS = [dict(zip(SHEET[0], row, strict=True)) for row in SHEET[1:]]


def read(path, **options):
    return open_table("sequence_classification", path, Columns(), name=path.name, **options)


def pairs(path, **options):
    table, columns = read(path, **options)
    return [(*texts_in(row, columns), row.cells[columns.label]) for row in table]


@pytest.mark.parametrize(
    "sheets",
    [
        {"Rows": SHEET},
        {"Rows": [["Review"], [], ["Exported", date(2024, 1, 2)], *SHEET[:2], [], [None, " "], SHEET[2]]},
        {"Rows": [[], *([None, None, *row] for row in [["ID", " Text ", "LABEL"], *SHEET[1:]])]},
        {"Rows": [SHEET[0], [*SHEET[1], None, "a note"], [("=A2+1", 2), ('="N"&"A"', "NA"), ("=LOWER(Z1)", "bad")]]},
        {"About": [["Made by", "me"], ["on", "Monday"]], "Empty": [], "Rows": SHEET, "Hidden": SHEET[:2]},
    ],
    ids=["clean", "titles", "moved", "formulas", "sheets"],
)
def test_an_ordinary_workbook_gives_the_clean_rows(tmp_path, sheets):
    assert pairs(write_workbook(tmp_path / "A.XLSX", sheets, hidden=["Hidden"])) == ROWS


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("A.CSV.GZ", gzip.compress(f"A title\n\n{CLEAN}".encode("utf-16"))),
        ("a.jsonl.gz", b"".join(gzip.compress(f"{line}\n".encode()) for line in JSON)),
        ("a.gz", gzip.compress(CLEAN.encode())),
        ("unpacked-by-a-browser.csv.gz", CLEAN.encode()),
    ],
    ids=lambda each: each if isinstance(each, str) else "",
)
def test_a_gzipped_file_gives_the_clean_rows(tmp_path, name, content):
    (tmp_path / name).write_bytes(content)
    assert pairs(tmp_path / name) == ROWS


@pytest.mark.parametrize("name", ["standard input", "misnamed.csv", "a.parquet.gzip"])
@pytest.mark.parametrize("write", [write_xlsx, write_parquet])
def test_the_contents_outrank_the_name_and_serve_as_samples(tmp_path, write, name):
    assert pairs(write(tmp_path / name, RECORDS)) == ROWS
    assert read_samples(tmp_path / name, pairs=False) == [[text] for text, _ in ROWS]


def test_of_two_sheets_that_fit_the_user_chooses(tmp_path):
    path = write_workbook(tmp_path / "a.xlsx", {"Train": SHEET[:2], "Test set": SHEET})
    with pytest.raises(DataError, match="'Train', 'Test set'; choose one with --sheet"):
        read(path)
    with pytest.raises(DataError, match="no sheet 'dev'; it has 'Train', 'Test set'"):
        read(path, sheet="dev")
    with pytest.raises(BuildError, match="change the file itself"):
        read_samples(path, pairs=False)
    assert pairs(path, sheet="test_set") == ROWS


def test_a_workbooks_cells(tmp_path):
    cells = [
        "007",
        "a\r\nb\x01 _x0041_ 🙂",
        3.0,
        0.1 + 0.2,
        True,
        date(2024, 1, 31),
        datetime(2024, 1, 31, 9, 30),
        None,
    ]
    table, _ = read(write_xlsx(tmp_path / "a.xlsx", [{"text": "tea", "cell": cell} for cell in cells]))
    expected = [*cells[:2], 3, 0.3, True, "2024-01-31", "2024-01-31 09:30:00", ""]
    assert [(row.line, repr(row.cells["cell"])) for row in table] == list(enumerate(map(repr, expected), 2))


def test_a_sheet_that_understates_its_size_is_read_to_the_end(tmp_path):
    with zipfile.ZipFile(write_xlsx(tmp_path / "a.xlsx", RECORDS)) as old, zipfile.ZipFile(tmp_path / "b", "w") as new:
        assert b'ref="A1:C3"' in old.read("xl/worksheets/sheet1.xml")
        for name in old.namelist():
            new.writestr(name, old.read(name).replace(b'ref="A1:C3"', b'ref="A1:B2"'))
    assert pairs(tmp_path / "b") == ROWS


def test_an_error_or_a_formula_with_no_result_is_not_scored_as_a_text(tmp_path):
    book = openpyxl.Workbook()
    for row in (["text"], ["=) lovely"], ["#N/A"]):
        book.active.append(row)
    book.save(tmp_path / "a.xlsx")
    write_workbook(tmp_path / "b.xlsx", {"Rows": [["text"], [("=-so dull", "#NAME?")], [("=A1&A2", 0)]]})
    rows = [row for name in ("a.xlsx", "b.xlsx") for row in read(tmp_path / name)[0]]
    assert [row.cells["text"] for row in rows] == ["=) lovely", "#N/A", "=-so dull", 0]
    for row, cause in zip(rows, ["a formula", "the error #N/A", "the error #NAME", "a formula"], strict=True):
        with pytest.raises(DataError, match=f"'text' holds {cause}"):
            texts_in(row, Columns("text"))


@pytest.mark.parametrize(
    ("value", "kind", "expected"),
    [
        ("tea", pa.dictionary(pa.int8(), pa.string()), "tea"),
        ("thé".encode(), pa.binary(), "thé"),
        (b"\xff\xd8", pa.binary(), "/9g="),
        (float("nan"), pa.float64(), None),
        ([0.1, None], pa.large_list(pa.float32()), [0.1, None]),
        ([1, 2], pa.list_(pa.int8(), 2), [1, 2]),
        (Decimal("1.50"), None, "1.50"),
        (1_706_693_400_000_000_001, pa.timestamp("ns"), "2024-01-31 09:30:00"),
        (datetime(2024, 1, 31, tzinfo=UTC), None, "2024-01-31 00:00:00+00:00"),
        ({"text": ["a"], "on": [date(2024, 1, 31)]}, None, {"text": ["a"], "on": ["2024-01-31"]}),
        ([{"start": 0}, None], None, [{"start": 0}, None]),
        ([("a", 1)], pa.map_(pa.string(), pa.int8()), {"a": 1}),
    ],
)
def test_parquets_cells_and_empty_rows(tmp_path, value, kind, expected):
    cells = pa.array([value, None, None, value], kind)
    pq.write_table(pa.table({"Text": ["a", None, "b", "c"], "cell": cells}), tmp_path / "a.parquet")
    table, _ = read(tmp_path / "a.parquet")
    assert [(row.line, row.cells["cell"]) for row in table] == [(1, expected), (3, None), (4, expected)]


@pytest.mark.parametrize(
    ("cell", "feature", "expected"),
    [
        ([1, -1], {"feature": class_label("O", "PER"), "_type": "List"}, ["PER", None]),
        ([{"label": 1, "end": 1}], [{"label": class_label("O", "PER")}], [{"label": "PER", "end": 1}]),
        ({"label": [1]}, {"feature": {"label": class_label("O", "PER")}, "_type": "Sequence"}, {"label": ["PER"]}),
    ],
)
def test_class_labels_are_named_at_any_depth(tmp_path, cell, feature, expected):
    table, _ = read(write_parquet(tmp_path / "a.parquet", [{"text": "a", "tags": cell}], tags=feature))
    assert table.reader.class_names("tags") == ["O", "PER"]
    table.reader.use_class_names("tags")
    assert [row.cells["tags"] for row in table] == [expected]


@pytest.mark.parametrize("write", [write_xlsx, write_parquet])
def test_a_file_that_is_cut_short_or_gzipped_again_is_named(tmp_path, write):
    content = write(tmp_path / "a", RECORDS).read_bytes()
    for changed, message in [(content[:-30], "a cannot be read as"), (gzip.compress(content), "gunzip it")]:
        (tmp_path / "a").write_bytes(changed)
        with pytest.raises(DataError, match=message):
            read(tmp_path / "a")


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.csv.gz", gzip.compress(CLEAN.encode(), mtime=0)[:-9], "cut short"),
        ("a.csv.gz", gzip.compress(CLEAN.encode("cp1252"), mtime=0), r"not UTF-8 \(line 2\)"),
        ("a.tar.gz", gzip.compress(CLEAN.encode(), mtime=0), "unpack it"),
        ("a.ods", b"PK\x03\x04", "save it as .xlsx"),
        ("a.xlsx", b"\xd0\xcf\x11\xe0\xa1\xb1\x1a\xe1", "has a password"),
        ("a.xlsx", CLEAN.encode(), "give it that format's name"),
        ("a.parquet", b"version https://git-lfs.github.com/spec/v1\n", "Git LFS pointer"),
    ],
    ids=lambda each: each if isinstance(each, str) else "",
)
def test_another_kind_of_file_is_refused_with_the_cause(tmp_path, name, content, message):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(DataError, match=message):
        read(tmp_path / name)


def test_without_pyarrow_the_extra_is_named(tmp_path, monkeypatch):
    path = write_parquet(tmp_path / "a.parquet", RECORDS)
    monkeypatch.setitem(sys.modules, "pyarrow", None)
    for name in ("shared.tables.arrow", "shared.tables.parquet"):
        monkeypatch.delitem(sys.modules, name, raising=False)
    with pytest.raises(MissingExtra, match=r'pip install "\.\[parquet\]"'):
        read(path)
