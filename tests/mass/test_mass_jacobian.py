import copy
import math

import numpy as np
import pytest
import torch
from torch import nn
from torch.distributions import HalfNormal, MultivariateNormal

from ipbook.mass import ResNet20, SmallMLP, conserved_information, jacobian, log_jacobian
from ipbook.mass.jacobian import forward_with_log_jacobian

pytestmark = pytest.mark.usefixtures("double_precision")
GAUSSIAN_ENTROPY = 0.5 * math.log(2 * math.pi * math.e)


def gradient(value, network):
    parts = torch.autograd.grad(value, list(network.parameters()), materialize_grads=True)
    return torch.cat([part.flatten() for part in parts])


def white_sample(d):
    """Points whose mean and covariance are exactly those of a standard normal."""
    return torch.cat([torch.eye(d), -torch.eye(d)]) * math.sqrt(d)


def dense():
    hidden = nn.Linear(8, 7), nn.BatchNorm1d(7), nn.Tanh(), nn.Dropout(0.2)
    return nn.Sequential(nn.Flatten(), *hidden, nn.Linear(7, 2), nn.BatchNorm1d(2, affine=False))


def convolutional():
    hidden = nn.Conv2d(2, 6, 2, padding=1), nn.BatchNorm2d(6), nn.ELU(), nn.Dropout2d(0.2)
    return nn.Sequential(*hidden, nn.Conv2d(6, 2, 3), nn.Flatten())


def by_definition(network, x):
    """log J of a sequential network: one example at a time, with BatchNorm written out."""
    batch, steps = x, []
    for layer in network:
        if isinstance(layer, nn.BatchNorm1d | nn.BatchNorm2d):
            axes, shape = [0, *range(2, batch.ndim)], [-1, *[1] * (batch.ndim - 2)]
            var, mean = torch.var_mean(batch, axes, correction=0, keepdim=True)
            scale = (var + layer.eps).rsqrt() * (layer.weight.view(shape) if layer.affine else 1)
            shift = (layer.bias.view(shape) if layer.affine else 0) - mean * scale
            steps.append(lambda h, rows, scale=scale, shift=shift: h * scale + shift)
        elif isinstance(layer, nn.Dropout | nn.Dropout2d):
            mask = layer(torch.ones_like(batch))
            steps.append(lambda h, rows, mask=mask: h * mask[rows])
        else:
            steps.append(lambda h, rows, layer=layer: layer(h))
        batch = steps[-1](batch, slice(None))

    def one(i):
        def f(h):
            for step in steps:
                h = step(h, [i])
            return h.flatten()

        derivative = torch.autograd.functional.jacobian(f, x[[i]], create_graph=True)
        return torch.linalg.svdvals(derivative.flatten(1)).log().sum()

    return torch.stack([one(i) for i in range(len(x))])


def test_an_affine_map_has_the_closed_form_value_and_gradient():
    layer = nn.Linear(5, 3)
    a, log_j = layer.weight.detach(), log_jacobian(layer, torch.randn(4, 5))
    torch.testing.assert_close(log_j, (0.5 * torch.logdet(a @ a.T)).expand(4))
    log_j.mean().backward()
    torch.testing.assert_close(layer.weight.grad, torch.linalg.solve(a @ a.T, a))
    weights = torch.tensor([1.0, 2, 2])
    assert log_jacobian(lambda x: x @ weights, [[4, 5, 6]]).exp().item() == pytest.approx(3)


@pytest.mark.parametrize("r", [1, 2, 4])
def test_conserved_information_of_a_gaussian(r):
    a, root = torch.randn(r, 4), torch.randn(4, 4)

    def measure(root):
        density = MultivariateNormal(torch.zeros(r), a @ root @ root.T @ a.T)
        return conserved_information(lambda x: x @ a.T, white_sample(4) @ root.T, density.log_prob)

    entropy = r * GAUSSIAN_ENTROPY + 0.5 * torch.logdet(a @ root @ root.T @ a.T)
    assert measure(root) == pytest.approx(entropy - 0.5 * torch.logdet(a @ a.T))
    assert measure(3 * torch.eye(4)) == pytest.approx(r * (GAUSSIAN_ENTROPY + math.log(3)))


def test_an_invertible_map_conserves_everything_and_a_fold_loses_a_bit():
    def log_density(z):  # of sinh(X)
        return -(z.asinh() ** 2 + (2 * math.pi * (1 + z**2)).log()).sum(1) / 2

    stretched = conserved_information(torch.sinh, white_sample(2), log_density)
    assert stretched == pytest.approx(2 * GAUSSIAN_ENTROPY)
    folded = conserved_information(torch.abs, white_sample(1), HalfNormal(1.0).log_prob)
    assert folded == pytest.approx(0.72579, abs=1e-5)


def test_batch_norm_gives_no_reward_for_inflating_weights():
    linear, norm = nn.Linear(5, 3), nn.BatchNorm1d(3, eps=1e-14)
    nn.init.uniform_(norm.weight, 0.5, 2)
    x = torch.randn(9, 5)
    log_j = log_jacobian(nn.Sequential(linear, norm), x)
    derivative = (norm.weight / linear(x).std(0, correction=0))[:, None] * linear.weight
    torch.testing.assert_close(log_j, (0.5 * torch.logdet(derivative @ derivative.T)).expand(9))
    log_j.sum().backward()
    assert linear.weight.grad.norm() > 1
    torch.testing.assert_close((linear.weight.grad * linear.weight).sum(1), torch.zeros(3))


@pytest.mark.parametrize("make", [dense, convolutional])
def test_value_and_gradient_follow_the_definition_under_batch_norm_and_dropout(make):
    network, x = make(), torch.randn(6, 2, 2, 2)
    results = []
    for method in [
        lambda: by_definition(network, x)[:3],
        lambda: log_jacobian(network, x)[:3],
        lambda: forward_with_log_jacobian(network, x, 3, probe=False)[1],
    ]:
        torch.manual_seed(1)
        log_j = method()
        results.append((log_j, gradient(log_j.sum(), network)))
    torch.testing.assert_close(results[1:], [results[0]] * 2)


@pytest.mark.parametrize("make", [dense, convolutional])
@pytest.mark.parametrize(("probes", "weight"), [([[1, 0], [0, 1]], 1), ([[1, 1], [1, -1]], 0.5)])
def test_probes_add_up_to_the_exact_gradient(monkeypatch, make, probes, weight):
    network, x = make(), torch.randn(6, 2, 2, 2)

    def measure(probe):
        torch.manual_seed(1)
        log_j = forward_with_log_jacobian(network, x, 3, probe)[1]
        return log_j, gradient(log_j.sum(), network)

    exact, total = measure(probe=False), 0
    for e in probes:
        monkeypatch.setattr(jacobian, "_signs", lambda z, e=e: torch.tensor(e).expand_as(z))
        value, part = measure(probe=True)
        torch.testing.assert_close(value, exact[0])
        total += weight * part
    torch.testing.assert_close(total, exact[1])


@pytest.mark.cuda
def test_a_gpu_gives_the_same_value_and_gradient_as_the_cpu():
    network, x, results = ResNet20(3), torch.randn(6, 3, 8, 8), []
    for device in ("cpu", "cuda"):
        log_j = forward_with_log_jacobian(network.to(device), x.to(device), 2, probe=False)[1]
        results.append((log_j.detach().cpu(), gradient(log_j.sum(), network).cpu()))
    torch.testing.assert_close(*results)


def test_probes_are_fair_signs():
    signs = jacobian._signs(torch.empty(4000, 3))
    torch.testing.assert_close(signs.T @ signs / 4000, torch.eye(3), atol=0.05, rtol=0)


def test_measuring_changes_nothing_and_a_training_pass_counts_once():
    network, x = dense(), torch.randn(6, 8)
    plain = copy.deepcopy(network)
    log_jacobian(network, x)
    torch.testing.assert_close(network.state_dict(), plain.state_dict())
    torch.manual_seed(1)
    z, _ = forward_with_log_jacobian(network, x, 2, probe=True)
    torch.manual_seed(1)
    torch.testing.assert_close(z, plain(x))
    torch.testing.assert_close(network.state_dict(), plain.state_dict())


class Recurrent(nn.Module):
    def __init__(self):
        super().__init__()
        self.lstm = nn.LSTM(4, 3, batch_first=True)

    def forward(self, x):
        return self.lstm(x)[0][:, -1]


def attention():
    layer = nn.TransformerEncoderLayer(4, 2, 8, batch_first=True)
    return nn.Sequential(layer, nn.Flatten(), nn.Linear(12, 3))


@pytest.mark.parametrize("mode", [torch.enable_grad, torch.no_grad, torch.inference_mode])
@pytest.mark.parametrize(
    ("make", "shape"),
    [
        (lambda: ResNet20(3), (3, 8, 8)),
        (lambda: SmallMLP(3, inputs=12, dropout=0.5), (3, 4)),
        (lambda: nn.Sequential(nn.ELU(inplace=True), nn.Linear(4, 2)), (3, 4)),
        (Recurrent, (3, 4)),
        (attention, (3, 4)),
    ],
)
def test_any_module_in_evaluation_mode_agrees_with_autograd(make, shape, mode):
    network, x = make().float().eval(), torch.randn(2, *shape).float()
    whole = torch.autograd.functional.jacobian(lambda x: network(x.clone()).flatten(1), x)
    expected = [torch.linalg.svdvals(whole[i, :, i].flatten(1)).log().sum() for i in range(2)]
    with mode():
        log_j = log_jacobian(network, x.double().numpy())
    assert log_j.requires_grad == (mode is torch.enable_grad)
    torch.testing.assert_close(log_j, torch.stack(expected), atol=1e-4, rtol=1e-4)


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
def test_a_bottleneck_is_reported_even_when_rounding_hides_it(dtype):
    for _ in range(20):
        network = nn.Sequential(nn.Linear(9, 3), nn.Tanh(), nn.Linear(3, 4)).to(dtype)
        with pytest.raises(ValueError, match="rank-deficient at 1 of 1"):
            log_jacobian(network, torch.randn(1, 9))


def test_jitter_makes_a_flat_map_finite_and_a_small_scale_is_not_flat():
    x = torch.tensor([[1.0, -1.0]])
    assert log_jacobian(torch.relu, x, jitter=1e-6).item() == pytest.approx(math.log(1e-3))
    squeezed = log_jacobian(lambda x: x * torch.tensor([1, 1e-12]), x)
    assert squeezed.item() == pytest.approx(math.log(1e-12))


@pytest.mark.parametrize(
    ("network", "x", "message"),
    [
        (nn.Linear(2, 3), np.ones((4, 2)), "no more outputs than inputs"),
        (nn.Linear(2, 1), np.ones(2), r"x\[None\]"),
        (nn.Linear(2, 1), np.ones((0, 2)), "one or more"),
        (nn.Linear(2, 1), [[0, np.nan]], "NaN"),
        (nn.BatchNorm1d(2), np.ones((1, 2)), "more than one example"),
        (lambda x: x - x.mean(0), np.ones((3, 2)), "depends on the others"),
        (torch.sqrt, np.zeros((1, 2)), "not finite"),
        (torch.detach, np.ones((1, 2)), "detached"),
    ],
)
def test_bad_input_is_named(network, x, message):
    with pytest.raises(ValueError, match=message):
        log_jacobian(network, x)


def test_the_gradient_for_resnet20_in_training_mode_matches_finite_differences():
    network, x = ResNet20(2), torch.randn(3, 3, 8, 8)
    log_j = forward_with_log_jacobian(network, x, 2, probe=False)[1].sum()
    slopes = torch.autograd.grad(log_j, list(network.parameters()), materialize_grads=True)
    direction = [torch.randn_like(slope) for slope in slopes]
    with torch.no_grad():
        for weight, change in zip(network.parameters(), direction):
            weight += 1e-9 * change
        rise = log_jacobian(network, x)[:2].sum() - log_j
    expected = sum((slope * change).sum() for slope, change in zip(slopes, direction))
    assert rise.item() / 1e-9 == pytest.approx(expected.item(), rel=1e-4)


@pytest.mark.parametrize("angle", [1, 0.05, 1e-4])
def test_training_in_single_precision_keeps_log_j_accurate_for_nearly_parallel_rows(angle):
    layer = nn.Linear(3000, 2).float()
    layer.weight.data[1] = layer.weight[0] + angle * layer.weight[1]
    log_j = forward_with_log_jacobian(layer, torch.zeros(1, 3000).float(), 1, probe=True)[1]
    expected = torch.linalg.svdvals(layer.weight.double()).log().sum()
    assert log_j.item() == pytest.approx(expected.item(), abs=1e-3)
