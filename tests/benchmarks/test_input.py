"""The benchmark's options and texts."""

from statistics import fmean

import pytest

from benchmarks import names, plan
from benchmarks.__main__ import main, select
from benchmarks.data import Data, Example, deal, generate_examples, read_examples, read_rows, sample
from benchmarks.errors import BenchmarkError


@pytest.mark.parametrize("count", [5, 20, 160])
def test_few_requests_or_many_see_the_same_lengths(count):
    lengths = sorted(len(example.text) for example in generate_examples(800, 20))
    hands = deal(lengths, 4, count)
    assert [len(hand) for hand in hands] == [count] * 4
    assert fmean(length for hand in hands for length in hand) == pytest.approx(fmean(lengths), rel=0.02)
    assert all(fmean(hand) == pytest.approx(fmean(lengths), rel=0.2) for hand in hands)


def test_texts_repeat_only_when_there_are_too_few():
    assert sorted(item for hand in deal(range(12), 3, 4) for item in hand) == list(range(12))
    assert sample("ab", 4) == ["a", "a", "b", "b"]


def test_generated_sentences_are_repeatable_and_vary_in_length():
    examples = generate_examples(300, 20)
    words = [len(example.text.split()) for example in examples]
    assert examples == generate_examples(300, 20)
    assert min(words) < 8 and 18 < fmean(words) < 24 and max(words) > 45


def test_both_shapes_of_row_are_read(tmp_path):
    path = tmp_path / "rows.jsonl"
    rows = '{"text": "tea\u2028time", "label": 0}\r\n\r\n{"sentence1": "a", "sentence2": "b", "score": 5}'
    path.write_text(rows, encoding="utf-8-sig")
    assert read_examples(path) == [Example("tea\u2028time", 0), Example("a"), Example("b")]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b'{"text": "ok"}\ntext,label', "line 2 is not JSON"),
        (b'{"review": "ok"}', 'line 1 needs a non-empty string in "text"'),
        (b'{"text": 7}', "line 1 needs"),
        (b'{"text": " "}', "line 1 needs"),
        (b'["text"]', "line 1 needs"),
        (b"\n", "has no rows"),
        (b"\xff\xfe", "UTF-8"),
    ],
)
def test_bad_data_is_named_before_anything_starts(tmp_path, capsys, content, message):
    path = tmp_path / "rows.jsonl"
    path.write_bytes(content)
    assert main(["--data", str(path), "--out", str(tmp_path)]) == 2
    assert message in capsys.readouterr().err


def test_a_folder_is_read_by_the_names_of_its_files(tmp_path):
    (tmp_path / "sst2_dev.jsonl").write_text('{"text": "tea"}')
    assert Data(tmp_path).examples("classify") == ("sst2_dev.jsonl", [Example("tea")])
    with pytest.raises(BenchmarkError, match=r"folder that has stsb_dev\.jsonl"):
        Data(tmp_path).examples("embed")
    with pytest.raises(BenchmarkError, match="line 1 needs an object with text, mentions"):
        read_rows(tmp_path / "sst2_dev.jsonl", "text", "mentions")


def test_only_names_suites_and_contenders_apart():
    assert select(["insights"]) == (["insights"], [])
    assert select(["infinity,memory", "openvino*"]) == (["memory"], ["infinity", "openvino-fp32", "openvino-bf16"])
    with pytest.raises(BenchmarkError, match=r"'insight'.*insights"):
        select(["insight"])


def test_every_suite_that_can_be_named_is_run():
    assert tuple(plan.SUITES) == names.SUITES
    assert set(names.TARGET_SUITES) < set(names.SUITES)


@pytest.mark.parametrize("option", [["--quick"], ["--keep-archives"], ["--only", "infinity"]])
def test_a_run_that_cannot_be_quoted_is_not_saved(option, capsys):
    assert main(["--save", *option]) == 2
    assert "--save replaces whole tables" in capsys.readouterr().err
