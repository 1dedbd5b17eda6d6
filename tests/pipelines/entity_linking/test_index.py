import numpy as np
import pytest
import torch

from shared.pipelines.entity_linking.documents import Document
from shared.pipelines.entity_linking.names import Match, Names, is_spelt_like
from shared.pipelines.entity_linking.vectors import Vectors

DOCUMENTS = [
    Document("Paris", 0, {"aliases": ["Paris", "City of Light"]}),
    Document("Paris, Texas", 1, {}),
    Document("Paris Hilton", 2, {}),
    Document("São Paulo (state)", 3, {}),
    Document("The Acme Co.", 4, {"aliases": ["A.C.", ""]}),
    Document("Ada Lovelace", 5, {}),
]


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("PARIS", {0: Match.TITLE, 1: Match.SHORT_TITLE, 2: Match.PART}),
        ("the city of light", {0: Match.ALIAS}),
        ("Sao Paulo", {3: Match.SHORT_TITLE}),
        ("Acme Inc", {4: Match.TITLE}),
        ("AC", {4: Match.ALIAS}),
        ("Ada K. Lovelace", {5: Match.TITLE}),
        ("Texas", {}),
        ("?", {}),
    ],
)
def test_names(tmp_path, name, expected):
    Names.save(tmp_path, DOCUMENTS)
    assert Names(tmp_path).find(name) == expected


def test_a_slip_is_spelt_alike_and_a_relative_is_not():
    assert is_spelt_like("Ada Lovelase", DOCUMENTS[5])
    assert not is_spelt_like("Ralph Lovelace", DOCUMENTS[5])


@pytest.mark.parametrize(("precision", "tolerance"), [("fp32", 1e-6), ("fp16", 1e-3), ("int8", 1e-2)])
@pytest.mark.parametrize("device", ["cpu", "cpu:0"], ids=["numpy", "torch"])
def test_search_matches_torch_across_blocks(tmp_path, precision, tolerance, device):
    torch.manual_seed(0)
    stored, queries = (torch.nn.functional.normalize(torch.randn(count, 48)) for count in (9000, 70))
    Vectors.save(tmp_path, stored.numpy())
    vectors, exact = Vectors(tmp_path, precision, device), queries @ stored.T
    for query, scores, rows in zip(queries.numpy(), exact, vectors.nearest(queries.numpy(), 5), strict=True):
        np.testing.assert_allclose(scores[rows].sort(descending=True).values, scores.topk(5).values, atol=tolerance)
        np.testing.assert_allclose(vectors.similarities(query, rows), scores[rows], atol=tolerance)


def test_an_index_may_be_smaller_than_top_k(tmp_path):
    vectors = np.eye(2, dtype=np.float32)
    Vectors.save(tmp_path, vectors)
    assert [sorted(rows) for rows in Vectors(tmp_path, "int8", "cpu").nearest(vectors, 10)] == [[0, 1], [0, 1]]
