"""torch's private oneDNN operators, against its public ones. An upgrade that changes them fails here."""

import pytest
import torch
from torch.nn import functional

from shared.models.engines import onednn
from tests.support.checkpoints import SENTENCES, Reference


@pytest.fixture(params=["oneDNN", "elsewhere"])
def processor(request, monkeypatch):
    if request.param == "elsewhere":
        monkeypatch.setattr(onednn, "_AVAILABLE", False)
    torch.manual_seed(0)


@pytest.mark.parametrize("shape", [(1, 96), (16, 96), (3, 7, 96)])
@pytest.mark.parametrize("gelu", [False, True])
def test_a_product_rounds_its_operands_and_its_result_and_not_its_sums(processor, shape, gelu):
    values, weight, bias = torch.randn(shape), torch.randn(40, 96) / 8, torch.randn(40)
    expected = functional.linear(*(each.bfloat16().double() for each in (values, weight, bias)))
    found = onednn.Product(weight, bias, gelu=gelu)(values)
    assert torch.equal(found, found.bfloat16().to(found.dtype))
    torch.testing.assert_close(found.double(), functional.gelu(expected) if gelu else expected, rtol=2**-7, atol=1e-3)


@pytest.mark.skipif(not onednn._AVAILABLE, reason="torch has these operators on x86 only")
@pytest.mark.parametrize("family", ["bert", "distilbert", "deberta-v2"])
def test_a_model_keeps_its_logits_and_gradients(checkpoint, monkeypatch, family):
    monkeypatch.setattr(torch.backends.cpu, "get_cpu_capability", lambda: "AVX512")
    reference = Reference(checkpoint(family))
    model, ids = reference.model.requires_grad_(False), reference.encode(SENTENCES[2]).input_ids.expand(3, -1)

    def logits_and_gradients():
        embedded = model.get_input_embeddings()(ids).requires_grad_()
        logits = model(inputs_embeds=embedded).logits
        return logits, torch.autograd.grad(logits[:, 1].sum(), embedded)

    expected = logits_and_gradients()
    onednn.speed_up_gradients(model)
    torch.testing.assert_close(logits_and_gradients(), expected, atol=1e-5, rtol=1e-4)
    assert any("for_gradients" in vars(each.forward) for each in model.modules() if type(each.forward) is onednn.Frozen)
