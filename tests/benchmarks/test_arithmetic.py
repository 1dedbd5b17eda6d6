"""The arithmetic behind the benchmark's figures. Nothing here is timed."""

import numpy as np
import pytest
from scipy.stats import sem

from benchmarks.stats import Turn, cosines, encoder_operations, latency_ms, percentile, spread_of, throughput
from benchmarks.suites.entities import found_links, gold_links
from benchmarks.suites.insights import without_top_words
from benchmarks.suites.questions import score


@pytest.mark.parametrize("count", [1, 2, 7, 100, 161])
@pytest.mark.parametrize("percent", [50, 99])
def test_percentile_is_the_nearest_rank(count, percent):
    values = np.random.default_rng(count).random(count).tolist()
    assert percentile(values, percent) == np.percentile(values, percent, method="inverted_cdf")


def test_turns_are_pooled_not_averaged():
    fast = Turn(["a"] * 3, np.zeros((3, 2)), [0.1, 0.2, 0.3], seconds=1)
    slow = Turn(["a"] * 3, np.zeros((3, 2)), [0.4, 0.5, 2.0], seconds=3)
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


def test_the_spread_is_two_standard_errors():
    turns = [Turn(["a"] * rate, np.zeros(0), [], seconds=1) for rate in (90, 100, 104, 106)]
    assert spread_of(turns) == pytest.approx(2 * sem([90, 100, 104, 106]) / 100)
    assert spread_of(turns[:1]) is None


def test_the_top_fifth_of_the_words_is_deleted_by_signed_importance():
    text = "a b c d e f g h i j"
    importances = [0, 5, 0, -9, 0, 0, 0, 0, 1, 3]
    spans = [{"start": 2 * at, "end": 2 * at + 1, "importance": each} for at, each in enumerate(importances)]
    assert without_top_words(text, spans) == "a c d e f g h i"
    assert without_top_words("a b", spans[:2]) == "a"


def test_answers_are_scored_as_squad_does():
    assert score("The Broncos!", ["Denver", "broncos"]) == (1, 1)
    assert score("Denver Broncos team", ["the Broncos"]) == (0, 0.5)
    assert score("", ["Denver"]) == (0, 0)


def test_links_leave_out_what_a_linker_need_not_find():
    mention = {"start": 0, "end": 5, "entity_id": "Q1", "in_kb": True}
    others = [mention | {"start": 1} | change for change in ({"in_kb": False}, {"parent": 0}, {"optional": True})]
    article = {"text": "Paris or Bob"}
    reply = {
        "spans": [[0, 5, "Paris", "Paris"], [9, 12, "--NME--", "Bob"]],
        "candidates": {"span": [{"text": "Paris", "metadata": {"wikidata_id": "Q1"}}]},
    }
    assert gold_links({"mentions": [mention, *others]}) == found_links(article, reply) == {(0, 5, "Q1")}
    assert not found_links(article | {"evaluation_span": [6, 12]}, reply)
