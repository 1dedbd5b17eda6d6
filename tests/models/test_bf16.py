"""bf16 against transformers. On a CPU without it the same rounding is done by hand, so these run everywhere."""

import numpy as np
import pytest

from shared.archive.record import Record
from shared.build.rounds import build
from shared.errors import BuildError
from shared.export.folder import PLATFORMS, export
from shared.models import cpus
from shared.models.engines import bf16
from shared.service import Service
from tests.support.checkpoints import SENTENCES, Reference
from tests.support.projects import add_round, as_request, ask, ask_all, open_round

TEXTS = [*SENTENCES, *SENTENCES, "the pebble is blue " * 100]
BF16 = {"precision": "bf16", "min_agreement": 0.8}


@pytest.fixture
def cpu(monkeypatch):
    """cpu(flags) is what the CPU then seems to have."""
    read = cpus._read

    def cpu(flags):
        monkeypatch.setattr(cpus, "_read", lambda path: flags if path.name == "cpuinfo" else read(path))

    cpu("avx512_bf16")
    return cpu


def probabilities(service):
    return np.array([reply["prob"] for _, reply in ask_all(service, [{"text": text} for text in TEXTS])])


@pytest.mark.parametrize("family", ["bert", "roberta", "distilbert", "deberta-v2"])
def test_it_is_near_transformers_and_ignores_its_batch_mates(project, checkpoint, cpu, family):
    service = open_round(add_round(project, "t/r1", checkpoint(family), **BF16))
    reference, batched = Reference(checkpoint(family)), probabilities(service)

    assert 1e-5 < np.abs(batched - [reference.prob(text) for text in TEXTS]).max() < 0.02
    np.testing.assert_allclose([ask(service, {"text": text})["prob"] for text in TEXTS], batched, atol=1e-6)
    (pair,) = ask(service, {"inputs": {"text": TEXTS[0], "text_pair": TEXTS[2]}})
    np.testing.assert_allclose([each["score"] for each in pair], reference.prob(TEXTS[0], TEXTS[2]), atol=0.02)
    assert "Roundserve-Precision" not in service.headers


def test_every_tokens_output_is_near_transformers(project, checkpoint, cpu):
    source = checkpoint("bert", "hidden")
    model = open_round(add_round(project, "e/r1", source, mode="embedding", **BF16)).pipeline.encoder.model
    reference = Reference(source, "hidden")
    for text, found in zip(TEXTS, model.run([model.tokenizer.encode(text) for text in TEXTS]), strict=True):
        expected = reference.model(**reference.encode(text)).last_hidden_state[0].detach()
        np.testing.assert_allclose(found, expected, atol=0.1)


def test_on_another_cpu_the_same_archive_runs_in_fp32_and_says_so(project, checkpoint, cpu, caplog):
    cpu("avx2")
    service, reference = (
        open_round(add_round(project, "t/r1", checkpoint("bert"), **BF16)),
        Reference(checkpoint("bert")),
    )

    np.testing.assert_allclose(probabilities(service), [reference.prob(text) for text in TEXTS], atol=1e-5)
    assert service.answer([as_request({"text": "tea"})])[0].headers["Roundserve-Precision"] == "fp32"
    assert "This CPU has no bf16, so t/r1 runs in fp32" in caplog.text


def test_where_a_kernel_depends_on_the_batch_each_text_runs_alone(project, checkpoint, cpu, monkeypatch):
    multiply = bf16.Product._multiply
    monkeypatch.setattr(bf16.Product, "_multiply", lambda self, rows: multiply(self, rows) * (1 + len(rows) / 1e5))
    service = open_round(add_round(project, "t/r1", checkpoint("bert"), **BF16))
    np.testing.assert_array_equal([ask(service, {"text": text})["prob"] for text in TEXTS], probabilities(service))


def test_the_gate_sees_the_rounding_on_any_cpu(project, checkpoint, cpu):
    cpu("avx2")
    keys = {"mode": "embedding", "precision": "bf16", "min_agreement": 1}
    with pytest.raises(BuildError, match=r"bf16 against fp32 .* below 'min_agreement'"):
        build(add_round(project, "e/r1", checkpoint("bert", "hidden"), **keys))


def test_an_export_keeps_what_bf16_needs(project, checkpoint, cpu, tmp_path):
    round = add_round(project, "t/r1", checkpoint("bert"), **BF16)
    export(round, PLATFORMS["lambda"], out := tmp_path / "out")
    assert {"torch", "transformers"} <= {
        each.partition("==")[0] for each in (out / "requirements.txt").read_text().split()
    }
    assert Record.load(out).models["."].precision == "bf16"
    np.testing.assert_array_equal(probabilities(Service(out)), probabilities(open_round(round)))
