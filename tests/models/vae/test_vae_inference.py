"""Sampled information and posteriors, against a model that is small enough to enumerate."""

import copy
import itertools

import numpy as np
import pytest
import torch
from scipy.stats import entropy

import ipbook as ip
from ipbook.models.protocol import Reveal
from ipbook.models.vae import inference
from ipbook.models.vae.networks import Networks
from ipbook.queries.layout import Layout
from ipbook.training import seeded

PRIOR = np.array([0.5, 0.3, 0.2])
QUERIES = [[0, 1, 3], [1, 2, 4], [3, 4], [5], [0, 1, 2, 3, 4, 5]]
LAYOUT = Layout.of([2] * 6, QUERIES, grid=(2, 3))
IMAGES = np.array(list(itertools.product([0, 1], repeat=6)))
IMAGE = np.array([1, 0, 0, 1, 1, 0])
MODES = ["recursive", "weighted", "pool"]


def settings(**changes):
    sizes = {"latent": 2, "hidden": 8, "channels": 2, "flow_layers": 2, "flow_hidden": 4}
    exact = {"floor": 1e-9, "negligible": 0, "shortlist": None, "power": 1}
    return ip.VAEFlow("tiny", **(sizes | exact | changes)).settings


class Linear(torch.nn.Module):
    """A decoder whose log-odds are linear in the latent, with a rough, wide encoder."""

    def __init__(self):
        super().__init__()
        self.slopes, self.offsets = 1.5 * torch.randn(3, 2, 6), torch.randn(3, 6)

    def decode(self, latents, labels):
        return (latents[..., None] * self.slopes[labels]).sum(1) + self.offsets[labels]

    def encode(self, images, labels):
        return images[:, :2] - 0.5, (0.3 * labels[:, None]).expand(-1, 2)


class Exact:
    """Random networks, and their joint distribution of image and label by quadrature."""

    def __init__(self):
        axis = torch.linspace(-5, 5, 81)
        self.latents = torch.cartesian_prod(axis, axis)
        with seeded(3):
            self.networks = Networks((2, 3), 3, settings()).requires_grad_(False).eval()
            self.networks.vae = vae = Linear()
            for weight in self.networks.flow.parameters():
                weight += 0.1 * torch.randn_like(weight)
        labels = torch.arange(3)[:, None].expand(3, len(self.latents))
        on = np.stack([vae.decode(self.latents, y).double().sigmoid() for y in labels])
        normal = np.exp(-(self.latents.double().numpy() ** 2).sum(1) / 2)
        likelihood = np.where(IMAGES[:, None, None], on, 1 - on).prod(-1)
        self.joint = likelihood * PRIOR[:, None] * normal / normal.sum()  # image × label × latent

    def given(self, seen):
        joint = self.joint * (IMAGES[:, seen] == IMAGE[seen]).all(1)[:, None, None]
        return joint / joint.sum()

    def bits(self, seen):
        joint, bits = self.given(seen).sum(2), []
        for pixels in QUERIES:
            table = np.zeros((64, 3))
            np.add.at(table, IMAGES[:, pixels] @ 2 ** np.arange(len(pixels)), joint)
            bits += [entropy(table.sum(0)) + entropy(table.sum(1)) - entropy(table.ravel())]
        return np.array(bits) / np.log(2)

    def sample(self, noise, history, labels):
        """What a perfect flow would draw."""
        weights = torch.tensor(self.given(np.flatnonzero(history)).sum(0))[labels]
        with seeded(int(1e6 * noise.abs().max())):
            drawn = torch.multinomial(weights, noise.shape[1], replacement=True)
        return self.latents[drawn], torch.zeros(drawn.shape)

    def model(self, mode, samples, layout=LAYOUT, **changes):
        networks = copy.deepcopy(self.networks)
        if mode == "recursive":  # it relies on its flow, where the others correct or skip it
            networks.flow.sample = self.sample
        chosen = settings(inference=mode, samples=samples, pool=3 * samples, **changes)
        model = inference.FittedVAEFlow(None, chosen, layout, PRIOR, seed=0, device="cpu")
        model.networks = networks
        return model


@pytest.fixture(scope="module")
def exact():
    return Exact()


def walk(model, seed=0):
    """The pixels seen and the state, as the first two queries, which overlap, are answered."""
    state, seen = model.start(seed), []
    yield seen, state
    for step, pixels in enumerate(([0, 1, 3], [2, 4]), start=1):
        (state,) = model.update([state], [Reveal(np.array(pixels), IMAGE[pixels], seed + step)])
        seen = seen + pixels
        yield seen, state


def worst_error(exact, model):
    errors = []
    for seen, state in walk(model):
        errors += [model.posterior([state])[0] - exact.given(seen).sum((0, 2))]
        errors += [state.bits - exact.bits(seen)]
    return np.abs(np.concatenate(errors)).max()


@pytest.mark.parametrize("mode", MODES)
def test_information_and_posterior_converge_to_the_exact_ones(exact, mode):
    assert exact.bits([]).max() > 0.2
    assert worst_error(exact, exact.model(mode, 8)) > 0.05
    assert worst_error(exact, exact.model(mode, 10_000)) < 0.02


@pytest.mark.parametrize("shortlist", [None, 2])
def test_a_fee_counts_until_it_is_paid(exact, shortlist):
    def choices(**prices):
        layout = Layout.of([2] * 6, grid=(2, 3), **prices)
        model = exact.model("weighted", 200, layout, shortlist=shortlist)
        start = model.start(0)
        (later,) = model.update([start], [Reveal(np.array([0]), IMAGE[:1], 1)])
        return model.choose([start, later], np.tile(np.arange(6) > 0, (2, 1)))[0].tolist()

    first, second = choices()
    with_fee = choices(fees=[(1000, [0, first, second])])
    assert with_fee[0] not in (first, second) and with_fee[1] == second
    assert choices(costs=np.arange(6) != with_fee[0])[0] == with_fee[0]


def test_the_recursion_does_not_converge_with_a_poor_flow(exact):
    model = exact.model("recursive", 10_000)
    model.networks = exact.networks
    assert worst_error(exact, model) > 0.03


def test_pixels_already_seen_carry_no_information(exact):
    model = exact.model("weighted", 50)
    *_, (_, state) = walk(model)
    bits = state.bits
    np.testing.assert_allclose(bits[:3], 0, atol=1e-6)
    assert bits[3] > 1e-3 and bits[4] == pytest.approx(bits[3], abs=1e-6)


def test_drawing_answers_agrees_with_summing_them(exact):
    wide = Layout.of([2] * 6, [pixels + [-1] * 6 for pixels in QUERIES], grid=(2, 3))
    assert 2 ** wide.reveals.shape[1] > inference.MOST_ANSWERS
    summed, drawn = (
        np.mean([list(walk(model, seed))[1][1].bits for seed in range(8)], axis=0)
        for model in (exact.model("weighted", 200, layout) for layout in (LAYOUT, wide))
    )
    np.testing.assert_allclose(drawn, summed, atol=0.01)


def test_the_full_posterior_converges_to_the_exact_one(exact, monkeypatch):
    monkeypatch.setattr(inference, "_FULL_SAMPLES", 10_000)
    rows = np.argsort(-exact.joint.sum((1, 2)))[:4]
    joint = exact.joint[rows].sum(2)
    posteriors = exact.model("weighted", 8).full_posterior(IMAGES[rows])
    np.testing.assert_allclose(posteriors, joint / joint.sum(1, keepdims=True), atol=0.03)


@pytest.mark.parametrize("mode", MODES)
def test_classes_ruled_out_are_skipped_but_two_remain(exact, mode):
    model = exact.model(mode, 2000, negligible=0.9)
    _, (seen, state), (_, last) = walk(model)
    assert set(state.classes.tolist()) == set(np.argsort(exact.given(seen).sum((0, 2)))[1:])
    assert np.array_equal(np.flatnonzero(model.posterior([last])[0]), state.classes)


def test_a_shortlist_scores_fewer_queries_and_changes_no_score(exact):
    models = [exact.model("weighted", 100, shortlist=length) for length in (None, 2)]
    whole, short = (list(walk(model))[1][1].bits for model in models)
    scored = short != inference.UNSCORED
    assert scored.sum() == 2 and not scored[0] and short.argmax() == whole.argmax()
    np.testing.assert_allclose(short[scored], whole[scored], atol=1e-6)
    assert models[1].choose([models[1].start(0)], np.eye(5, dtype=bool)[[3]])[0] == 3


def test_resampling_keeps_each_share_to_within_one_draw():
    weights = torch.tensor([[0.0, 0.26, 0.74, 0.0], [0.5, 0.0, 0.105, 0.395]])
    drawn = inference.resample(weights, 40, torch.Generator().manual_seed(0))
    counts = torch.stack([row.bincount(minlength=4) for row in drawn])
    assert (counts - 40 * weights).abs().max() < 1
