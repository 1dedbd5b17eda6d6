"""torch's private oneDNN operators, against its public ones. An upgrade that changes them fails here."""

import pytest
import torch
from torch.nn import functional

from shared.models.engines import onednn


@pytest.fixture(params=["oneDNN", "elsewhere"], autouse=True)
def processor(request, monkeypatch):
    if request.param == "elsewhere":
        monkeypatch.setattr(onednn, "_AVAILABLE", False)
    torch.manual_seed(0)


@pytest.mark.parametrize("shape", [(1, 96), (16, 96), (3, 7, 96)])
@pytest.mark.parametrize("gelu", [False, True])
def test_a_product_rounds_its_operands_and_its_result_and_not_its_sums(shape, gelu):
    values, weight, bias = torch.randn(shape), torch.randn(40, 96) / 8, torch.randn(40)
    expected = functional.linear(*(each.bfloat16().double() for each in (values, weight, bias)))
    found = onednn.Product(weight, bias, gelu=gelu)(values)
    assert torch.equal(found, found.bfloat16().to(found.dtype))
    torch.testing.assert_close(found.double(), functional.gelu(expected) if gelu else expected, rtol=2**-7, atol=1e-3)


@pytest.mark.parametrize("bias", [False, True])
def test_a_frozen_layer_gives_torchs_output_and_input_gradient(bias):
    layer = torch.nn.Linear(96, 40, bias).requires_grad_(False)
    values, upstream = torch.randn(3, 9, 96, requires_grad=True), torch.randn(3, 40, 2).transpose(1, 2)
    found, expected = (each(values[:, 4:6]) for each in (onednn.Frozen(layer), layer))
    torch.testing.assert_close(found, expected)
    torch.testing.assert_close(*(torch.autograd.grad(each, values, upstream) for each in (found, expected)))
