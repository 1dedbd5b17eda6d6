"""Files as people and spreadsheets write them give the clean file's rows, or a message that names the cause."""

import csv
import io

import pytest
from hypothesis import given, settings, strategies as st

from shared.build.samples import read_samples
from shared.errors import BuildError, DataError
from shared.evaluate.inputs import open_table
from shared.pipelines.scorer import Columns
from shared.tables.columns import texts_in

CLEAN = 'id,text,label\n1,"Crème, brûlée",good\n2,NA,bad\n'
ROWS = [("Crème, brûlée", "good"), ("NA", "bad")]
JSON = '{"text": "Crème, brûlée", "label": "good"}', '{"label": "bad", "text": "NA"}'


@pytest.fixture
def read(tmp_path):
    def read(content, name="a.csv", mode="sequence_classification", encoding=None, **flags):
        (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
        return open_table(mode, tmp_path / name, Columns(**flags), name=name, format=None, encoding=encoding)

    return read


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.CSV", CLEAN.replace("\n", "\r\n").encode("utf-8-sig")),
        ("a.csv", CLEAN.replace("\n", "\r")),
        ("a.csv", "sep=;\nid;text;label\n1;Crème, brûlée;good\n2;NA;bad"),
        ("a.csv", "Review\n\nExported by,me,\n" + CLEAN + ",,\n  \n"),
        ("a.csv", 'id, Text , LABEL\n1, "Crème, brûlée", good\n2, NA, bad\n'),
        ("a.csv", ',text,label,\n0,"Crème, brûlée",good,\n1,NA,bad,\n'),
        ("a.csv", CLEAN.encode("utf-16-le")),
        ("excel.txt", "text\tlabel\r\nCrème, brûlée\tgood\r\nNA\tbad\r\n".encode("utf-16")),
        ("a.jsonl", "\ufeff" + "\r\n\r\n".join(JSON)),
        ("a.json", "[\n" + ",\n".join(JSON) + "\n]"),
        ("no-suffix", "\n".join(JSON)),
    ],
)
def test_an_ordinary_file_gives_the_clean_rows(read, name, content):
    table, columns = read(content, name)
    assert [(*texts_in(row, columns), row.cells[columns.label]) for row in table] == ROWS


@pytest.mark.parametrize(
    ("name", "content", "texts"),
    [
        ("a.txt", 'Well, fine \r\n\r\n"No; no" he said\n[1] 7', ["Well, fine", '"No; no" he said', "[1] 7"]),
        ("a.csv", 'text\nWell, fine\n"two\nlines"\n', ["Well, fine", "two\nlines"]),
        ("a.tsv", 'sentence\tlabel\n"Open quote\t1\n"No" he said\t0\n', ['"Open quote', '"No" he said']),
        ("a.jsonl", '"bare"\n{"text": 42}\n{"text": "a\u2028b"}', ["bare", "42", "a\u2028b"]),
    ],
)
def test_separators_and_quotes_that_belong_to_the_text_stay_in_it(read, name, content, texts):
    table, columns = read(content, name)
    assert [texts_in(row, columns)[0] for row in table] == texts


@settings(derandomize=True, deadline=None, max_examples=60)
@given(st.lists(st.text(' a,;"\t\r\n|é').filter(str.strip), min_size=1, max_size=5), st.sampled_from(",;\t"))
def test_what_the_csv_module_writes_is_read_back(tmp_path_factory, texts, separator):
    content = io.StringIO()
    csv.writer(content, delimiter=separator).writerows([("text", "id"), *((text, 1) for text in texts)])
    path = tmp_path_factory.getbasetemp() / "written.csv"
    path.write_bytes(content.getvalue().encode())
    table, _ = open_table("embedding", path, Columns(), name="a", format=None, encoding=None)
    assert [row.cells["text"] for row in table] == texts


def test_a_broken_row_spoils_itself_only_and_keeps_its_words(read):
    table, _ = read('text,label\n"lost quote,good\nfine,bad\nwell, well,good\nlast,bad\n')
    rows = list(table)
    assert [(row.line, bool(row.problem)) for row in rows] == [(2, True), (3, False), (4, True), (5, False)]
    assert ",".join(rows[2].cells.values()) == "well, well,good"


def test_a_code_fence_is_named_and_not_scored(read):
    *rows, fence = read(f"```csv\n{CLEAN}```\n")[0]
    assert ([row.problem for row in rows], "code fence" in fence.problem) == ([None, None], True)


def test_unnamed_and_repeated_columns_keep_their_cells(read):
    table, _ = read(",text,note,note,\n0,hi,a,b,\n")
    assert next(iter(table)).cells == {"column_1": "0", "text": "hi", "note": "a", "note_2": "b"}
    assert table.columns == ["column_1", "text", "note", "note_2"]


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.csv", CLEAN.encode("cp1252"), r"not UTF-8 \(line 2\).*--encoding"),
        ("a.xlsx", b"PK\x03\x04\x14\x00\xc3\x28", "cannot be read as an .xlsx workbook"),
        ("a.csv", "", "no rows"),
        ("a.csv", "text,label\n", "no rows"),
        ("a.csv", "id,words\n1,hi\n", "'id', 'words'.*--text-column"),
        ("a.csv", "id,kind,words\n1,review,hi\n2,review,ho\n", "'id', 'kind', 'words'"),
        ("a.csv", "review,comment\na,b\n", "both 'review' and 'comment'.*--text-column"),
        ("a.csv", "text,text\na,b\n", "two columns named 'text'"),
        ("a.csv", "text,class,target\na,b,c\n", "--label-column"),
        ("a.jsonl", "{'text': 'python'}\n", "Line 1: not JSON"),
        pytest.param("a.jsonl", f'{{"id": {"9" * 5000}}}\n', r"\(a number has too many digits\)", id="digits"),
        pytest.param("a.json", f"[{'9' * 5000}]", r"\(a number has too many digits\)", id="digits in an array"),
        ("a.json", '```json\n[\n{\n"text": "tea"\n}\n]\n```\n', "Line 1: this is a code fence"),
    ],
)
def test_an_ambiguous_file_is_refused_with_the_cause(read, name, content, message):
    with pytest.raises(DataError, match=message):
        read(content, name)


@pytest.mark.parametrize(
    ("written", "flag"),
    [("utf-16-le", "utf-16-le"), ("shift_jis", "shift_jis"), ("utf-8-sig", "cp1252"), ("utf-16", "cp1252")],
)
def test_only_a_byte_order_mark_outranks_the_encoding_given(read, written, flag):
    text = "一日中楽しかった"  # its first byte in UTF-16-LE is zero, which suggests the other byte order
    table, _ = read(f"{text}\n".encode(written), "a.txt", encoding=flag)
    assert [row.cells["text"] for row in table] == [text]


def test_flags_settle_what_the_file_does_not(read):
    content = "A title\nAvis;Thèse;label\noui;non;1\n".encode("cp1252")
    with pytest.raises(DataError, match=r"no column 'premise'.*pass --context-column NAME$"):
        read(content, mode="nli", encoding="cp1252", text="avis")
    _, columns = read(content, mode="nli", encoding="cp1252", text="avis", context="thèse", label="")
    assert columns == Columns("Avis", "Thèse", None, wants_label=False)


@pytest.mark.parametrize(
    ("mode", "header", "expected"),
    [
        ("sequence_classification", "hypothesis,context,label,fooled", ("hypothesis", None, "label")),
        ("sequence_classification", "Review Text,score", ("Review Text", None, None)),
        ("nli", "sentence1,sentence2,gold_label,score", ("sentence2", "sentence1", "gold_label")),
        ("question_answering", "title,context,question,answers", ("question", "context", "answers")),
        ("question_answering", "hypothesis,context,label", ("hypothesis", "context", "label")),
        ("embedding", "sentence1,sentence2,score", ("sentence2", "sentence1", "score")),
        ("entity_linking", "id,text,mentions", ("text", None, "mentions")),
    ],
)
def test_columns_are_found_by_their_usual_names(read, mode, header, expected):
    assert read(f"{header}\nx\n", mode=mode)[1] == Columns(*expected)


def test_a_sample_file_is_read_like_any_table(tmp_path):
    path = tmp_path / "samples.csv"
    path.write_text("Our questions\n\nContext;Question\nIn the shed.;Where?\n;No passage?\n", encoding="utf-8-sig")
    assert read_samples(path, pairs=True) == [["Where?", "In the shed."]]
    path.write_text("premise,hypothesis\nfirst,second\n")
    assert read_samples(path, pairs=True) == [["first", "second"]]
    path.write_text("remarks\nfirst\n")
    with pytest.raises(BuildError, match=r"'sample_file'.*no column 'text'.*Rename a column$"):
        read_samples(path, pairs=False)
