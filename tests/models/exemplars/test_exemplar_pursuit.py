"""The default model on real digits, as a user meets it."""

import numpy as np
import pytest
import torch
from scipy import ndimage

import ipbook as ip
from ipbook.models.exemplars.calibration import Calibration
from ipbook.models.exemplars.pictures import natural_warp
from ipbook.models.protocol import Reveal, Sample
from ipbook.queries.layout import Layout


def assert_same(ours, theirs):
    for a, b in zip(ours, theirs, strict=True):
        for part in ("queries", "answers", "posteriors", "information"):
            np.testing.assert_array_equal(getattr(a, part), getattr(b, part))


@pytest.mark.parametrize(("copies", "good"), [(None, True), (1, False)])
def test_the_headline_on_the_mnist_sample_holds_and_fails_without_copies(digits, copies, good):
    """Over three seeds, the default model takes 4.1 to 4.4 patches."""
    test, rule = (digits.x_test, digits.y_test), ip.Information(0.05)
    model = ip.Exemplars(copies)
    report = ip.measure(
        digits.x_train, digits.y_train, test, None, model, stop=rule, max_queries=16
    )
    curve = report.curve
    assert ((curve.accuracy >= 0.95) & (curve.queries < 4.9)).any() == good


def test_a_few_patches_tell_most_digits_and_as_many_at_random_do_not(fitted, digits):
    X, y = digits.x_test[::5], digits.y_test[::5]
    traces, model = fitted.pursue(X), fitted.model_
    assert np.mean([trace.posteriors[:7][-1].argmax() for trace in traces] == y) > 0.8
    assert np.mean(fitted.predict_full(X) == y) > 0.85
    patches = np.random.default_rng(0).choice(traces.layout.reveals, (len(X), 6))
    seen = [Reveal(a, x.ravel()[a].astype(int), 0) for a, x in zip(map(np.unique, patches), X)]
    states = model.update([model.start(0)] * len(X), seen)
    assert np.mean(model.posterior(states).argmax(axis=1) == y) < 0.65


def test_a_saved_model_makes_the_same_bank_again(fitted, digits, tmp_path):
    fitted.save(tmp_path / "digits.npz")
    images = digits.x_test[::100]
    assert_same(fitted.pursue(images), ip.load_pursuit(tmp_path / "digits.npz").pursue(images))
    assert (tmp_path / "digits.npz").stat().st_size < fitted.model_.bank.levels.nbytes / 5


def test_pixels_never_asked_about_change_nothing(fitted, digits):
    images = digits.x_test[::50]
    traces = fitted.pursue(images)
    changed = ~images.reshape(len(images), -1)
    for image, trace in zip(changed, traces):
        asked = np.unique(traces.layout.reveals[trace.queries])
        image[asked] = ~image[asked]
    changed = changed.reshape(images.shape)
    assert np.mean(changed != images) > 0.7
    assert_same(traces, fitted.pursue(changed))


def test_a_trace_does_not_depend_on_company_order_or_threads(fitted, digits):
    images = digits.x_test[::25]
    together, threads = fitted.pursue(images), torch.get_num_threads()
    assert_same(together.items[:5], [fitted.pursue(image[None])[0] for image in images[:5]])
    torch.set_num_threads(3 if threads == 1 else 1)
    try:
        assert_same(together, fitted.pursue(images[::-1]).items[::-1])
    finally:
        torch.set_num_threads(threads)


def test_one_seed_gives_one_model(digits):
    X, y = digits.x_train[::30, ::2, ::3], digits.y_train[::30]
    pursuits = [
        ip.InformationPursuit(ip.Patches(2), ip.Exemplars(3), ip.Budget(4), seed).fit(X, y)
        for seed in (5, 5, 6)
    ]
    first, again, other = (pursuit.pursue(X[:6]) for pursuit in pursuits)
    assert_same(first, again)
    assert not np.array_equal(first[0].posteriors, other[0].posteriors)


@pytest.mark.parametrize("reach", [0, 2])
def test_calibration_notices_whether_pictures_move(reach):
    random, y = np.random.default_rng(0), np.arange(400) % 40
    shapes = (random.random((40, 8, 8)) < 0.5).repeat(2, axis=1).repeat(2, axis=2)
    X = np.array([np.roll(shapes[k], random.integers(-reach, reach + 1, 2), (0, 1)) for k in y])
    pursuit = ip.InformationPursuit(ip.Patches(3), ip.Exemplars(6)).fit(X, y)
    assert (pursuit.model_.settings.shift > 0.6) == (reach > 0)


@pytest.mark.parametrize("seed", range(3))
def test_pictures_that_are_only_shifted_bear_less_warp_than_handwriting(digits, seed):
    random, layout = np.random.default_rng(seed), Layout.of([2] * 784, grid=(28, 28))
    pictures = random.permutation(digits.x_train)[:500].astype(np.uint8)
    sample = Sample(pictures[:300].reshape(300, -1), None, layout, None, None)
    moved = [ndimage.shift(1.0 * x, random.normal(0, 0.6, 2), order=1) for x in pictures[:200]]
    assert natural_warp(sample, np.round(moved).reshape(200, -1), seed) < 0.3
    assert natural_warp(sample, pictures[300:].reshape(200, -1), seed) > 0.6


def test_where_the_labels_tie_pictures_that_bear_less_warp_get_less_blur(digits, monkeypatch):
    monkeypatch.setattr(Calibration, "_judge", lambda *given: np.ones(100))
    random, y = np.random.default_rng(0), np.arange(600) % 60
    shapes = random.permutation(digits.x_train)[:60].astype(float)
    X = np.round([ndimage.shift(shapes[k], random.normal(0, 0.4, 2), order=1) for k in y])
    pursuit = ip.InformationPursuit(ip.Patches(3), ip.Exemplars(2))
    assert pursuit.fit(X, y).model_.settings.blur < 0.4
    assert pursuit.fit(digits.x_train[::6], digits.y_train[::6]).model_.settings.blur > 0.5


def test_the_warp_follows_the_pilots_loss_without_a_jump(digits, monkeypatch):
    """The loss falls by `slope` for each unit of warp. A tie leaves the default."""

    def judge(self, distortion, histories):
        noise = np.random.default_rng(int(100 * distortion.warp)).normal(0, 0.03, 100)
        return 1 - self.slope * distortion.warp + noise - noise.mean()

    monkeypatch.setattr(Calibration, "_judge", judge)
    monkeypatch.setattr(Calibration, "_ask", lambda *given: [])
    layout, labels = Layout.of([2] * 4, grid=(2, 2)), np.arange(10) % 2
    sample = Sample(np.zeros((10, 4), np.uint8), labels, layout, np.full(2, 0.5), np.arange(10))
    calibration, warps = Calibration(sample, 1, 0), []
    for slope in np.arange(0, 0.15, 0.001):
        calibration.slope = slope
        warps.append(calibration.distortion().warp)
    assert warps[0] == pytest.approx(0.8, abs=0.01) and warps[-1] > 1.29
    assert abs(np.diff(warps)).max() < 0.15


def test_shuffled_labels_give_no_confidence(digits):
    X, y = digits.x_train[::8], np.random.default_rng(0).integers(2, size=500)
    pursuit = ip.InformationPursuit(ip.Patches(3), ip.Exemplars(4), ip.Budget(6)).fit(X, y)
    assert np.mean([t.posteriors[-1].max() for t in pursuit.pursue(digits.x_test[::20])]) < 0.7


def test_many_unbalanced_classes_with_one_example_or_several():
    random = np.random.default_rng(0)
    shapes = random.random((200, 9, 12)) < 0.5
    y = np.concatenate([np.arange(200), random.integers(20, size=200)])
    pursuit = ip.InformationPursuit(ip.Patches(3), ip.Exemplars(2)).fit(shapes[y], y)
    traces = pursuit.pursue(shapes[::5])
    assert traces[0].posteriors[0] == pytest.approx(np.bincount(y) / 400)
    assert traces.predictions.tolist() == list(range(0, 200, 5))


def test_examples_are_set_aside_by_group_and_every_class_stays():
    labels, groups = np.append(np.arange(99) % 3, 3), np.arange(100) // 5
    sample = Sample(np.zeros((100, 1)), labels, Layout.of([2]), np.full(4, 0.25), groups)
    for seed in range(20):
        calibration = Calibration(sample, 1, seed)
        aside, spare = (set(groups[rows]) for rows in (calibration.aside, calibration.spare))
        assert aside and spare and not aside & spare
        assert not aside & set(calibration.pilot.groups) and 19 not in aside | spare
        assert set(calibration.pilot.labels) == {0, 1, 2, 3}


@pytest.mark.parametrize(
    ("model", "device", "message"),
    [
        ({"copies": 10**6}, None, r"needs .* GB of memory.*fewer copies"),
        ({"memory": 1e-6}, None, r"needs .* GB of memory.*memory=\.\.\."),
        ({"copies": 10**9, "memory": 1e9}, None, r"needs .* GB of memory.*is free"),
        ({"copies": 0}, None, "copies must be a whole number"),
        ({"memory": "lots"}, None, "memory must be a number"),
        ({}, "abacus", "abacus"),
    ],
)
def test_bad_settings_are_refused_before_any_work(digits, model, device, message):
    with pytest.raises(ValueError, match=message):
        pursuit = ip.InformationPursuit(ip.Patches(3), ip.Exemplars(**model), device=device)
        pursuit.fit(digits.x_train, digits.y_train)
