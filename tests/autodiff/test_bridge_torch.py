"""`check_torch` judges functions and modules, and leaves them as it found them."""

import copy

import pytest

from gradcheck import check_torch

torch = pytest.importorskip("torch")


class Sine(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x, factor):
        ctx.save_for_backward(x)
        ctx.factor = factor
        return x.sin()

    @staticmethod
    def backward(ctx, dy):
        return ctx.factor * ctx.saved_tensors[0].cos() * dy, None


def data(*shape):
    return torch.randn(shape, generator=torch.Generator().manual_seed(0))


@pytest.mark.parametrize(("factor", "verdict"), [(1.0, "pass"), (1.0005, "fail")])
def test_a_custom_function_is_judged_with_its_static_argument(factor, verdict):
    assert check_torch(Sine.apply, data(3, 2), factor).verdict == verdict


@pytest.mark.parametrize(("factor", "verdict"), [(1.0, "pass"), (1.01, "fail")])
def test_a_function_tied_to_float32_is_judged_in_float32(factor, verdict):
    weights = data(2, 2)
    assert check_torch(lambda x: Sine.apply(x @ weights, factor), data(3, 2)).verdict == verdict


def test_a_module_in_training_passes_and_is_left_as_it_was():
    torch.manual_seed(0)
    nn = torch.nn
    model = nn.Sequential(
        nn.Linear(3, 4), nn.BatchNorm1d(4), nn.ReLU(inplace=True), nn.Dropout(), nn.Linear(4, 2)
    )
    model[4].bias.requires_grad_(False)
    before, random_state = copy.deepcopy(model.state_dict()), torch.get_rng_state()
    result = check_torch(model, data(8, 3))
    assert result.verdict == "pass"
    names = ["input", "0.weight", "0.bias", "1.weight", "1.bias", "4.weight"]
    assert [array.path for array in result.arrays] == [(name,) for name in names]
    assert all(torch.equal(value, before[key]) for key, value in model.state_dict().items())
    assert all(p.grad is None and p.dtype == torch.float32 for p in model.parameters())
    assert torch.equal(random_state, torch.get_rng_state())


def test_a_detached_parameter_is_named():
    class Leaky(torch.nn.Linear):
        def forward(self, x):
            return x @ self.weight.T + self.bias.detach()

    assert {m.path for m in check_torch(Leaky(3, 2), data(4, 3)).mismatches} == {("bias",)}


def test_a_recurrent_module_with_nested_outputs_passes():
    torch.manual_seed(0)
    assert check_torch(torch.nn.LSTM(2, 3), data(4, 1, 2)).verdict == "pass"


def test_the_differentiated_tensors_follow_wrt_then_requires_grad():
    def f(x, mask):
        return x * mask.detach()

    x, mask = data(2, 3)
    assert check_torch(f, x, mask).mismatches[0].path == ("mask",)
    assert check_torch(f, x, mask, wrt=0).verdict == "pass"
    with torch.no_grad():
        assert check_torch(f, x.clone().requires_grad_(), mask).verdict == "pass"


def test_complex_tensors_are_refused():
    with pytest.raises(TypeError, match="`x` is complex"):
        check_torch(lambda x: x.abs(), data(2) * 1j)
