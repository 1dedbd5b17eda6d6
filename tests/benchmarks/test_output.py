"""The kept results, the page that is written from them, and the terminal's verdicts."""

import json
from xml.etree import ElementTree

import pytest

from benchmarks import chart, page, report
from benchmarks.errors import BenchmarkError
from benchmarks.machine import kind_of
from benchmarks.names import TARGET_SUITES
from benchmarks.results import MEASURED, Agreement, Findings, Insight, Speed, load, load_all, update
from benchmarks.targets import Target, judge


def speeds(**rates):
    """Each contender's texts a second under load, and its p50 alone."""
    rows = [Speed(name.replace("_", "-"), p50_ms=p50, loaded_rate=rate) for name, (rate, p50) in rates.items()]
    return {"classification": Findings("a machine", rows=rows)}


def target(results, words, kind="vnni-bf16"):
    [found] = [each for each in judge(results, kind) if words in each.work]
    return found


def words_of(svg):
    return [text.text for text in ElementTree.fromstring(svg).iter("{http://www.w3.org/2000/svg}text")]


def test_the_page_and_its_chart_match_the_kept_results():
    """If not, run: python -m benchmarks --page"""
    measured, text = load_all(), page.PAGE.read_text(encoding="utf-8")
    assert sorted(measured) == sorted(path.stem for path in MEASURED.iterdir()) != []
    assert page.with_tables(text, measured) == text
    assert words_of(page.CHART.read_text(encoding="utf-8")) == words_of(chart.draw(measured))
    assert "missed" not in text and "| Goal |" not in text


def test_a_page_without_its_markers_is_left_alone():
    with pytest.raises(BenchmarkError, match="lost a line"):
        page.with_tables("# Benchmarks\n", {})


def test_a_partial_run_replaces_only_its_own_suites(tmp_path):
    path, labels = (
        tmp_path / "vnni.json",
        {"agreement": Findings("old", ["A note."], [Agreement("a", 0.5)], {"b": "c"})},
    )
    update(path, speeds(infinity_torch=(40, 30)) | labels)
    update(path, speeds(roundserve_fp32=(70, 20)) | {"agreement": Findings(skipped={"the suite": "no data"})})
    assert load(path) == speeds(roundserve_fp32=(70, 20)) | labels


@pytest.mark.parametrize(("content", "message"), [({"format": 2}, "has format 2"), ([], "not a file of results")])
def test_results_of_another_format_are_refused(tmp_path, content, message):
    (tmp_path / "avx2.json").write_text(json.dumps(content))
    with pytest.raises(BenchmarkError, match=message):
        load_all(tmp_path)


@pytest.mark.parametrize(
    ("flags", "kind"),
    [
        ("sse2 avx2 avx512f", "avx2"),
        ("avx2 avx_vnni", "vnni"),
        ("avx2 avx512_vnni", "vnni"),
        ("avx2 avx512_vnni avx512_bf16", "vnni-bf16"),
        ("avx2 avx512_vnni amx_bf16", "vnni-bf16"),
        ("", "other"),
    ],
)
def test_kinds_of_cpu(flags, kind):
    assert kind_of(flags.split()) == kind


def test_ratios_are_to_the_best_peer_server_for_each_figure():
    peers = {"infinity_torch": (40, 50), "infinity_optimum": (20, 40), "openvino_fp32": (500, 1)}
    results = speeds(roundserve_fp32=(80, 20), roundserve_int8_checked=(240, 12), **peers)
    assert target(results, "fp32, 32 clients: to the best peer").measured == 2
    assert target(results, "fp32, 32 clients: to the best peer").verdict == "missed"
    assert target(results, "fp32, 32 clients: to the best peer", kind="avx2").verdict == "met"
    assert target(results, "int8-checked, p50").measured == 0.3


def test_libraries_are_compared_by_precision_and_hosts_with_their_own_engine():
    libraries = {"plain_ct2_int8": (200, 1), "openvino_bf16": (900, 1), "roundserve_int8_in_process": (800, 1)}
    results = speeds(roundserve_int8_checked=(300, 1), roundserve_int8_checked_in_process=(400, 1), **libraries)
    assert target(results, "int8-checked, 32 clients: to the best library").measured == 1.5
    assert target(results, "int8-checked, 32 clients: share").measured == 0.75


def test_occlusion_is_held_against_the_same_rounds_gradients():
    rows = [
        Insight("500 tokens", "roundserve-fp32", "integrated gradients", 2, comprehensiveness=0.1),
        Insight("short", "roundserve-fp32", "integrated gradients", 40, comprehensiveness=0.5),
        Insight("short", "roundserve-fp32", "occlusion", 40, comprehensiveness=0.4),
    ]
    assert target({"insights": Findings(rows=rows)}, "comprehensiveness").measured == 0.8


@pytest.mark.parametrize("suite", TARGET_SUITES)
def test_what_was_not_measured_is_never_met(suite):
    assert {each.verdict for each in judge({suite: Findings()}, "vnni-bf16")} == {"not measured"}
    assert not [each for each in judge({suite: Findings()}, "vnni") if "bf16" in each.work]
    assert Target("no number", float("nan"), "at most", 1).verdict == "missed"


def test_the_terminal_shows_spreads_and_verdicts():
    rows = [Speed("roundserve-fp32", loaded_rate=57, loaded_spread=0.12), Speed("infinity-torch", loaded_rate=30)]
    text = report.for_terminal({"classification": Findings("a machine", rows=rows)}, "vnni")
    assert "| roundserve-fp32 | 57 | ±12% |" in text
    assert "within a tenth\n\n- classification, roundserve-fp32\n\n" in text
    assert "| 1.90× | at least 2.40× | **missed** |" in text


def test_another_programs_error_stays_text():
    results = {"embeddings": Findings(skipped={"fastembed": "a | b\n<i>\x1b[31m"})}
    assert r"- Not measured: fastembed: a \| b \<i> \[31m" in report.suites(results, "##")


def test_the_chart_names_each_contender_its_figure_and_the_cpu():
    svg = chart.draw({"vnni": speeds(roundserve_fp32=(71.26, 9), plain_ct2_int8=(117, 5)), "avx2": speeds(old=(1, 1))})
    assert {"roundserve-fp32", "71.3", "plain-ct2-int8 (no HTTP)", "117", "VNNI"} <= set(words_of(svg))
    assert "old" not in words_of(svg)
