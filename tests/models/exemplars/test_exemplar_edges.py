"""Inputs at the edges of what the default model takes."""

import numpy as np
import pytest

import ipbook as ip
from ipbook.models.exemplars.calibration import USUAL, USUAL_FULL
from ipbook.models.exemplars.fitted import FittedPictures
from ipbook.models.exemplars.pictures import Distortion
from ipbook.models.protocol import Reveal, Sample
from ipbook.queries.layout import Layout


def model_of(pictures, labels, levels, hidden=(), reveals=None):
    atoms, everyone = pictures.reshape(len(labels), -1).astype(np.uint8), np.arange(len(labels))
    layout = Layout.of([levels] * atoms.shape[1], reveals, grid=pictures.shape[1:])
    sample = Sample(atoms, labels, layout, np.bincount(labels) / len(labels), everyone)
    given = {
        "coefficients": USUAL,
        "full_coefficients": USUAL_FULL,
        "hidden": np.array(hidden, int),
    }
    return FittedPictures(sample=sample, settings=Distortion(), copies=1, seed=0, **given)


def test_a_hidden_example_stays_hidden_however_badly_the_others_fit():
    pictures = np.random.default_rng(0).integers(16, size=(10, 32, 32))
    model = model_of(pictures, np.arange(10) // 5, 16, hidden=[0])
    state = model.start(0)
    for atoms in np.arange(1024).reshape(-1, 64):
        (state,) = model.update([state], [Reveal(atoms, pictures[0].ravel()[atoms], 0)])
        assert 0 not in state.particles.exemplars.tolist()


def test_an_answer_of_a_thousand_noisy_pixels_still_has_its_information():
    labels = np.arange(20) // 10
    pictures = np.random.default_rng(0).integers(8, size=(20, 32, 32)) + 8 * labels[:, None, None]
    model = model_of(pictures, labels, 16, reveals=np.arange(1024)[None])
    _, bits = model.choose([model.start(0)], np.ones((1, 1), bool))
    assert bits == pytest.approx([1], abs=0.01)


def test_a_thousand_equal_classes_all_get_particles():
    model = model_of(np.zeros((1000, 2, 2)), np.arange(1000), 2)
    deep, atom = model.start(0)._replace(depth=20), np.array([0])
    for state in model.update([deep] * 4, [Reveal(atom, atom, seed) for seed in range(4)]):
        assert state.posterior == pytest.approx(model.sample.prior)


def test_whole_pictures_that_differ_only_in_fine_detail():
    stripes, labels = np.indices((8, 8)) % 2, np.arange(300) % 2
    model = model_of(stripes[labels], labels, 2)
    assert model.full_posterior(stripes.reshape(2, -1)).diagonal().min() > 0.9


@pytest.mark.parametrize("shape", [(1, 9), (7, 1), (3, 3)])
def test_tiny_pictures(shape):
    X = np.random.default_rng(0).random((120, *shape)) < 0.5
    y = X[:, 0, 0]
    pursuit = ip.InformationPursuit(ip.Patches(min(shape)), ip.Exemplars(2)).fit(X, y)
    assert pursuit.pursue(X[:20]).predictions.tolist() == y[:20].tolist()
    assert pursuit.predict_full(X[:20]).tolist() == y[:20].tolist()
