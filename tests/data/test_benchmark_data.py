"""The benchmarks against their published counts, and what is made from them."""

import numpy as np
import pytest

from ipbook.data import compose_scenes, flip_pixels, load, load_dataset, translate


def test_the_sample_needs_no_data_folder_and_its_splits_are_apart(monkeypatch):
    monkeypatch.delenv("IPBOOK_DATA", raising=False)
    data = load_dataset("mnist-sample")
    assert (data.x_train.shape, data.x_train.dtype) == ((4000, 28, 28), bool)
    assert np.bincount(data.y_train).tolist() == [400] * 10
    assert np.bincount(data.y_test).tolist() == [100] * 10
    assert not {x.tobytes() for x in data.x_train} & {x.tobytes() for x in data.x_test}
    ones = data.x_train[data.y_train == 1]
    assert ones.any(axis=2).sum() > 2 * ones.any(axis=1).sum()  # a 1 is upright


@pytest.mark.data
@pytest.mark.parametrize(
    ("name", "mean_pixel", "zeros_tested"),
    [("mnist", 0.1307, 980), ("kmnist", 0.1918, 1000), ("fashion-mnist", 0.2860, 1000)],
)
def test_full_benchmarks_have_their_published_statistics(name, mean_pixel, zeros_tested):
    data = load_dataset(name, binary=False)
    assert (data.x_train.shape, data.x_test.shape) == ((60_000, 28, 28), (10_000, 28, 28))
    assert data.x_train.mean() / 255 == pytest.approx(mean_pixel, abs=1e-4)
    assert (data.y_test == 0).sum() == zeros_tested


@pytest.mark.data
def test_silhouettes_are_upright_objects_under_their_own_names():
    X, y, (X_test, _) = load("caltech-silhouettes")
    assert (X.shape, len(X_test), len(set(y))) == ((4100, 28, 28), 2307, 101)
    assert X[:, 14, 14].mean() > 0.8 > 0.2 > X[:, 0, 0].mean()
    umbrellas = X[y == "umbrella"]
    assert umbrellas[:, 8:12].sum() > 3 * umbrellas[:, 18:22].sum() > 0


def test_an_unknown_name_lists_the_known_ones():
    with pytest.raises(ValueError, match="'emnist'.*fashion-mnist"):
        load_dataset("emnist")


def test_pixels_flip_at_the_given_rate_and_repeatably():
    images = np.random.default_rng(0).random((100, 20, 20)) < 0.3
    flipped = flip_pixels(images, 0.1, seed=1)
    assert (flipped != images).mean() == pytest.approx(0.1, abs=0.005)
    assert np.array_equal(flipped, flip_pixels(images, 0.1, seed=1))
    assert not np.array_equal(flipped, flip_pixels(images, 0.1, seed=2))


def test_translation_reaches_every_shift_and_no_other():
    images = np.zeros((500, 9, 11), dtype=bool)
    images[:, 4, 5] = True
    _, rows, columns = np.nonzero(translate(images, 2))
    assert len(rows) == 500
    assert set(zip(rows - 4, columns - 5)) == {(i, j) for i in range(-2, 3) for j in range(-2, 3)}


def test_a_scene_shows_what_its_contents_and_answers_say():
    labels = np.arange(5)
    scenes = compose_scenes(labels[:, None, None] * np.ones((5, 3, 4)), labels, 30, grid=(2, 3))
    assert np.array_equal(
        scenes.pictures, np.kron(scenes.contents.reshape(30, 2, 3), np.ones((3, 4)))
    )
    answers = scenes.answers()
    assert answers.shape == (30, 30)
    assert np.array_equal(answers["4 in the bottom left?"], scenes.pictures[:, -1, 0] == 4)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: flip_pixels(np.zeros((1, 2, 2)), 5), "0.05"),
        (lambda: flip_pixels(np.full((1, 2, 2), 9), 0.1), "binary"),
        (lambda: translate(np.zeros((1, 4, 4)), 4), "from 0 to 3"),
        (lambda: translate(np.zeros((1, 16)), 1), "Reshape"),
        (lambda: compose_scenes(np.zeros((2, 3, 3)), [0], 1), "a label for each"),
        (lambda: compose_scenes(np.zeros((1, 3, 3)), [0], 1, grid=(4, 1)), "(?s)grid.*equal to 3"),
    ],
)
def test_bad_settings_are_named(call, message):
    with pytest.raises(ValueError, match=message):
        call()
