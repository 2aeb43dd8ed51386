"""The oneDNN path of `linear` matches torch, in outputs and gradients."""

import pytest
import torch

from tango_nb.ops.linear import linear


@pytest.mark.parametrize("shape", [(1001, 24), (64, 21, 24)])
def test_linear_matches_torch(shape, monkeypatch):
    monkeypatch.setattr("tango_nb.ops.linear.USE_ONEDNN", True)
    torch.manual_seed(0)
    inputs = [torch.randn(size, requires_grad=True) for size in (shape, (10, 24), (10,))]
    direction = torch.randn(*shape[:-1], 10)

    def compute_output_and_gradients(function):
        out = function(*inputs)
        return out.detach(), *torch.autograd.grad(out, inputs, direction)

    for actual, expected in zip(
        compute_output_and_gradients(linear),
        compute_output_and_gradients(torch.nn.functional.linear),
    ):
        torch.testing.assert_close(actual, expected, rtol=0, atol=1e-5 * expected.abs().max())
