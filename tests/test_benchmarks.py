"""The benchmark's arithmetic, input and output. Nothing here is timed, and no model is loaded."""

import json
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from statistics import fmean
from xml.etree import ElementTree

import numpy as np
import pytest

from benchmarks import chart, names, report
from benchmarks.__main__ import main, select
from benchmarks.client import post_all
from benchmarks.data import Example, deal, generate_examples, read_examples, spread
from benchmarks.errors import BenchmarkError
from benchmarks.results import Limit, Memory, Results, Scaling, Speed, Trial
from benchmarks.stats import Pass, cosines, encoder_operations, latency_ms, percentile, throughput
from benchmarks.targets import Target, judge


def speed(contender, clients, rate, p50=10.0):
    return Speed("classification", clients, contender, 100, 25.0, p50, 2 * p50, rate, rate, rate, "fp32", 80)


def target(results, words):
    [found] = [each for each in judge(results) if words in each.work]
    return found


@pytest.mark.parametrize("count", [1, 2, 7, 100, 161])
@pytest.mark.parametrize("percent", [50, 99])
def test_percentile_is_the_nearest_rank(count, percent):
    values = np.random.default_rng(count).random(count).tolist()
    assert percentile(values, percent) == np.percentile(values, percent, method="inverted_cdf")


def test_passes_are_pooled_not_averaged():
    fast = Pass(["a"] * 3, np.zeros((3, 2)), [0.1, 0.2, 0.3], seconds=1)
    slow = Pass(["a"] * 3, np.zeros((3, 2)), [0.4, 0.5, 2.0], seconds=3)
    assert throughput([fast, slow]) == 1.5
    assert (latency_ms([fast, slow], 50), latency_ms([fast, slow], 99)) == (300, 2000)


def test_a_vector_of_zeros_is_close_to_nothing():
    left, right = np.array([[3.0, 4], [1, 0], [0, 0]]), np.array([[6.0, 8], [-2, 0], [1, 1]])
    assert cosines(left, right).tolist() == [1, -1, 0]


def test_operations_match_torchs_own_count():
    import torch
    from torch.utils.flop_counter import FlopCounterMode
    from transformers import BertConfig, BertModel

    sizes = {"hidden_size": 16, "intermediate_size": 40, "num_hidden_layers": 3, "num_attention_heads": 2}
    model = BertModel(BertConfig(vocab_size=9, attn_implementation="eager", **sizes), add_pooling_layer=False)
    with FlopCounterMode(display=False) as counter:
        model(torch.ones(1, 11, dtype=torch.long))
    assert encoder_operations(11, layers=3, width=16, inner=40, first_token_only=False) == (counter.get_total_flops())


def test_a_first_token_head_is_not_credited_with_the_rest_of_the_last_layer():
    keys_and_values, one_token = 11 * 2 * 16 * 16, 2 * 16 * 16 + 2 * 11 * 16 + 2 * 16 * 40
    counted = encoder_operations(11, layers=1, width=16, inner=40, first_token_only=True)
    assert counted == 2 * (keys_and_values + one_token)


@pytest.mark.parametrize("count", [5, 20, 160])
def test_few_requests_or_many_see_the_same_lengths(count):
    lengths = sorted(len(example.text) for example in generate_examples(800, 20))
    hands = deal(lengths, 4, count)
    assert [len(hand) for hand in hands] == [count] * 4
    assert fmean(length for hand in hands for length in hand) == pytest.approx(fmean(lengths), rel=0.02)
    assert all(fmean(hand) == pytest.approx(fmean(lengths), rel=0.2) for hand in hands)


def test_texts_repeat_only_when_there_are_too_few():
    assert sorted(item for hand in deal(range(12), 3, 4) for item in hand) == list(range(12))
    assert spread("ab", 4) == ["a", "a", "b", "b"]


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


def test_only_narrows_suites_and_contenders_apart():
    assert select(["insights"]) == (["insights"], list(names.DEFAULT))
    assert select([f"{names.FP32},{names.FASTAPI}"]) == (list(names.SUITES), [names.FP32, names.FASTAPI])
    assert names.FASTAPI not in select([])[1]
    with pytest.raises(BenchmarkError, match=r"'insight'.*insights"):
        select(["insight"])


def test_targets_are_held_against_infinitys_best_engine_for_each_figure():
    results = Results(
        speeds=[
            speed(names.FP32, 32, 70),
            speed("infinity-torch", 32, 40),
            speed("infinity-optimum", 32, 20),
            speed(names.FP32, 1, 50, p50=16),
            speed("infinity-torch", 1, 20, p50=50),
            speed("infinity-optimum", 1, 25, p50=40),
        ]
    )
    many, one = target(results, "fp32, 32 clients: throughput to infinity"), target(results, "1 client")
    assert (many.measured, many.verdict) == (1.75, "missed")
    assert (one.measured, one.verdict) == (0.4, "met")


def test_shares_are_of_the_best_limit_seen_in_the_run():
    results = Results(speeds=[speed(names.FP32, 32, 70)])
    for rate in (100, 160, 40):
        results.raise_limits([Limit("fp32", "torch", "", rate), Limit("int8", "onnxruntime", "", 2 * rate)])
    assert [limit.giga_operations for limit in results.limits] == [160, 320]
    assert results.speeds[0].limit_share == 0.5


def test_what_was_not_measured_is_never_met():
    short_insight = Results(memory=[Memory(500, 600, 64, 1, 900)])
    assert {each.verdict for each in judge(Results())} == {"not measured"}
    assert target(short_insight, "512-token").verdict == "not measured"
    assert Target("no number", float("nan"), "at most", 1).verdict == "missed"


def test_scaling_is_judged_on_the_worse_workload():
    results = Results(scalings=[Scaling("classification", 32, 10, 90), Scaling("embeddings", 64, 10, 120)])
    assert target(results, "ten times").measured == 12


def test_markdown_and_json_give_the_same_verdict():
    results = Results(speeds=[speed(names.FP32, 32, 57), speed(names.PADDED, 32, 3)])
    markdown, stored = report.to_markdown(results), json.loads(report.to_json(results))
    assert "| classification | 32 | roundserve-fp32 | 100 | 25.0 | 10.0 | 20.0 | 57.0 |" in markdown
    assert "padded handler's | 19.00× | at least 20.00× | **missed** |" in markdown
    assert "## Insight speed" not in markdown
    assert (stored["version"], stored["targets"][0]["measured"]) == (1, 19)
    assert stored["targets"][0]["verdict"] == "missed"


def test_another_programs_error_stays_text_in_its_cell():
    results = Results(trials=[Trial("embeddings", "infinity-torch", None, None, "a | b\n<i>\x1b[31m")])
    assert r"| embeddings | infinity-torch |  |  | a \| b \<i> \[31m |" in report.to_markdown(results)


def test_the_chart_names_each_contender_and_its_figure(tmp_path):
    results = Results(speeds=[speed(names.FP32, 32, 71.26), speed(names.PLAIN_CT2_INT8, 32, 117)])
    chart.draw(results, tmp_path / "chart.svg")
    texts = {text.strip() for text in ElementTree.parse(tmp_path / "chart.svg").getroot().itertext()}
    assert {"roundserve-fp32", "71.3", "plain-ct2-int8 (no HTTP)", "117"} <= texts
    assert not chart.has_chart(Results())


@contextmanager
def echo_server():
    """Sends each body back in chunks, with the status it asks for. Gives its port and its callers."""
    callers = set()

    class Echo(BaseHTTPRequestHandler):
        protocol_version = "HTTP/1.1"

        def do_POST(self):
            callers.add(self.client_address)
            body = self.rfile.read(int(self.headers["Content-Length"]))
            self.send_response(json.loads(body).get("status", 200))
            self.send_header("Transfer-Encoding", "chunked")
            self.end_headers()
            self.wfile.write(b"%x\r\n%s\r\n0\r\n\r\n" % (len(body), body))

        def log_message(self, *arguments):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Echo) as server:
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        try:
            yield server.server_port, callers
        finally:
            server.shutdown()


def test_clients_keep_their_connections_and_replies_keep_their_order():
    bodies = [{"number": number} for number in range(20)]
    with echo_server() as (port, callers):
        assert [reply.body for reply in post_all(port, "/", bodies, clients=3)] == bodies
    assert len(callers) <= 3


def test_a_refusal_is_never_counted_as_an_answer():
    with echo_server() as (port, _), pytest.raises(BenchmarkError, match="answered 503"):
        post_all(port, "/", [{}, {"status": 503}, {}], clients=2)
