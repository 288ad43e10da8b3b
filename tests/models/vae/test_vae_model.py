"""VAEFlow as a user meets it: fitting, resuming, saving and asking."""

import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch
from safetensors import safe_open
from safetensors.torch import load_file, save_file
from torch.overrides import TorchFunctionMode

import ipbook as ip
from ipbook import training
from ipbook.models.protocol import Reveal

SMALL = {"latent": 2, "channels": 8, "hidden": 16, "flow_layers": 2, "flow_hidden": 8}
SMALL |= {"batch_size": 32, "samples": 16, "pool": 300}
BRIEF = SMALL | {"vae_epochs": 2, "flow_epochs": 2}
MODES = ["recursive", "weighted", "pool"]
STORED = Path(__file__).with_name("model-v1.safetensors")


def bars(n, seed):
    """Pictures of 6 × 7 pixels, with a level bar, an upright bar or neither, at a random place."""
    rng = np.random.default_rng(seed)
    pictures = np.zeros((n, 6, 7), dtype=bool)
    for i, place in enumerate(rng.integers(0, 5, n)):
        pictures[i, place : place + 2] |= i % 3 == 0
        pictures[i, :, place : place + 2] |= i % 3 == 1
    return pictures, np.array(["level", "upright", "blank"])[np.arange(n) % 3]


X, Y = bars(192, seed=0)
X_TEST, Y_TEST = bars(30, seed=1)


def fit(model, n=None, device="cpu", seed=0, k=2):
    pursuit = ip.InformationPursuit(ip.Patches(k), model, seed=seed, device=device, max_queries=8)
    return pursuit.fit(X[:n], Y[:n])


def same_weights(*pursuits):
    first, second = (pursuit.model_.networks.state_dict().values() for pursuit in pursuits)
    return all(map(torch.equal, first, second))


def contents(traces):
    return [(t.queries.tolist(), t.posteriors.tolist(), t.information.tolist()) for t in traces]


@pytest.fixture(scope="module")
def trained():
    settings = {"vae_epochs": 60, "flow_epochs": 30, "beta": 1, "learning_rate": 0.03}
    return fit(ip.VAEFlow("tiny", **SMALL, **settings))


@pytest.fixture(scope="module")
def saved(trained, tmp_path_factory):
    path = tmp_path_factory.mktemp("vae") / "bars.safetensors"
    trained.model_.save(path)
    return path


@pytest.mark.parametrize(("mode", "k"), [*((mode, 2) for mode in MODES), ("weighted", 4)])
def test_it_learns_to_tell_bars_apart_in_a_few_questions(saved, mode, k):
    pursuit = fit(ip.VAEFlow.load(saved, inference=mode), k=k)
    traces = pursuit.pursue(X_TEST)
    # So brief a training varies with the processor's rounding. Missing a class would score 2/3.
    assert np.mean(traces.predictions == Y_TEST) >= 0.8 and traces.lengths.mean() < 4
    assert np.mean(pursuit.predict_full(X_TEST) == Y_TEST) >= 0.9


def test_the_trained_flow_draws_images_that_agree_with_the_history(trained):
    networks = trained.model_.networks
    level = torch.tensor([trained.classes_.tolist().index("level")])
    for row in (0, 5):
        history = torch.zeros(6, 7)
        history[row, :3] = 1
        with torch.no_grad(), training.seeded(0):
            latents, _ = networks.flow.sample(torch.randn(1, 200, 2), history.flatten(), level)
            on = networks.vae.decode(latents[0], level.expand(200)).sigmoid().mean(0).view(6, 7)
        assert on[row, 3:].mean() > 0.5 and on[5 - row].mean() < 0.1  # 0.2 each, without history


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=pytest.mark.cuda)])
@pytest.mark.parametrize(("mode", "k"), [*((mode, 2) for mode in MODES), ("weighted", 4)])
def test_a_trace_does_not_depend_on_the_batch(saved, mode, k, device):
    # Odd sizes, at which vectorised arithmetic rounds some places in a tensor unlike the others.
    pursuit = fit(ip.VAEFlow.load(saved, inference=mode, samples=23), k=k, device=device)
    noisy = X_TEST ^ (np.random.default_rng(0).random(X_TEST.shape) < 0.1)
    together = contents(pursuit.pursue(noisy))
    assert together == contents(pursuit.pursue(noisy[::-1]))[::-1]
    assert together[:8] == [contents(pursuit.pursue(x[None]))[0] for x in noisy[:8]]
    pursuit.model_.batch_size = 3
    assert together == contents(pursuit.pursue(noisy))
    atoms, whole = pursuit.queries_.encode(noisy), pursuit.model_.full_posterior
    assert np.array_equal(whole(atoms)[:8], [whole(row[None])[0] for row in atoms[:8]])


class MadeUpValues(TorchFunctionMode):
    """Gives values to the copies that go to the host, since "meta" tensors hold none."""

    def __torch_function__(self, func, types, args=(), kwargs=None):
        if func is torch.Tensor.cpu:
            return torch.ones(args[0].shape, dtype=args[0].dtype)
        return func(*args, **(kwargs or {}))


@pytest.mark.parametrize(("mode", "k"), [*((mode, 2) for mode in MODES), ("weighted", 4)])
def test_a_step_stays_on_its_device(saved, mode, k):
    """On the "meta" device, it is an error to read a value or to compute with a host tensor."""
    model = replace(fit(ip.VAEFlow.load(saved, inference=mode), k=k).model_)
    model._device = torch.device("meta")
    with MadeUpValues():
        states = model.update([model.start(0)], [Reveal(np.array([4]), np.array([1]), 0)])
        assert states[0].carried.is_meta and model.posterior(states).shape == (1, 3)
        assert model.full_posterior(X_TEST.reshape(30, -1)[:2]).shape == (2, 3)


def test_the_seed_decides_the_fit_and_the_callers_randomness_is_left_alone():
    before = torch.get_rng_state()
    first, again, other = (fit(ip.VAEFlow("tiny", **BRIEF), 48, seed=seed) for seed in (0, 0, 1))
    first.pursue(X_TEST[:1])
    assert same_weights(first, again) and not same_weights(first, other)
    assert torch.equal(before, torch.get_rng_state())


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=pytest.mark.cuda)])
@pytest.mark.parametrize("epochs_done", [1, 2, 3, 4])
def test_a_killed_fit_resumes_to_the_same_result(tmp_path, monkeypatch, epochs_done, device):
    settings = BRIEF | {"penalties": [(100, 1)], "elastic": 0.5}
    save, saves = training._save, []

    def save_and_die(*arguments):
        save(*arguments)
        saves.append(None)
        if len(saves) == epochs_done:
            raise KeyboardInterrupt

    monkeypatch.setattr(training, "_save", save_and_die)
    model = ip.VAEFlow("tiny", checkpoint=tmp_path, **settings)
    with pytest.raises(KeyboardInterrupt):
        fit(model, 48, device)
    assert same_weights(fit(model, 48, device), fit(ip.VAEFlow("tiny", **settings), 48, device))
    assert len(saves) == 5  # no epoch was run twice


def test_fits_share_a_checkpoint_folder_and_reuse_what_they_can(tmp_path):
    def files_after(n, **changes):
        fit(ip.VAEFlow("tiny", checkpoint=tmp_path, **(BRIEF | changes)), n)
        return len(list(tmp_path.iterdir()))

    counts = [files_after(48), files_after(48, samples=4), files_after(48, flow_layers=1)]
    assert [*counts, files_after(45)] == [2, 2, 3, 5]


def test_the_paper_preset_trains_at_its_full_size():
    penalties = [(constant, 1) for constant, _ in ip.VAEFlow("paper").settings.penalties]
    model = ip.VAEFlow("paper", vae_epochs=1, flow_epochs=1, penalties=penalties, samples=4)
    pursuit = fit(model, 12)
    assert len(pursuit.model_.networks.log["flow"]) == 4
    np.testing.assert_allclose(pursuit.pursue(X_TEST[:1])[0].posteriors.sum(axis=1), 1)


def test_a_loaded_model_gives_the_same_traces(trained, saved):
    loaded = fit(ip.VAEFlow.load(saved))
    assert contents(loaded.pursue(X_TEST[:6])) == contents(trained.pursue(X_TEST[:6]))
    assert repr(loaded.model) == repr(trained.model)


def test_a_version_1_file_still_opens():
    assert np.mean(fit(ip.VAEFlow.load(STORED)).predict(X_TEST) == Y_TEST) >= 0.9


def test_a_saved_model_refuses_what_it_was_not_trained_for(saved):
    model = ip.VAEFlow.load(saved)
    with pytest.raises(ValueError, match="latent was fixed by training"):
        ip.VAEFlow.load(saved, latent=4)
    with pytest.raises(ValueError, match=r"3 classes of size \(6, 7\), not 3 of size \(6, 6\)"):
        ip.InformationPursuit(ip.Patches(2), model).fit(X[:, :, :6], Y)


def test_files_that_cannot_be_loaded_say_why(saved, tmp_path):
    with safe_open(saved, "pt") as file:
        ((key, header),) = file.metadata().items()
    changes = {"newer": {"version": 2}, "text": {"version": "1"}, "grid": {"grid": 6}}
    for name, change in changes.items():
        save_file(load_file(saved), tmp_path / name, {key: json.dumps(json.loads(header) | change)})
    save_file({"weight": torch.ones(1)}, tmp_path / "other")
    (tmp_path / "cut").write_bytes(saved.read_bytes()[:-40])
    causes = {"newer": "Upgrade", "other": "not a saved", "cut": "damaged", ".": "is a folder"}
    causes |= {"text": "its version is '1'", "grid": "damaged"}
    for name, cause in causes.items():
        with pytest.raises(ValueError, match=cause):
            ip.VAEFlow.load(tmp_path / name)
    with pytest.raises(FileNotFoundError, match="missing"):
        ip.VAEFlow.load(tmp_path / "missing")


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ({"preset": "gpu"}, "no preset 'gpu'"),
        ({"epochs": 3}, r"epochs\s+Extra inputs"),
        ({"samples": 0}, r"samples\s+Input should be greater than 0"),
        ({"beta": float("nan")}, r"beta\s+Input should be a finite number"),
        ({"inference": "langevin"}, "'recursive', 'weighted' or 'pool'"),
    ],
)
def test_bad_settings_are_refused_at_once(arguments, cause):
    with pytest.raises(ValueError, match=cause):
        ip.VAEFlow(**arguments)


def test_what_it_cannot_model_is_refused_before_training(tmp_path):
    grey = np.random.default_rng(0).random(X.shape)
    with pytest.raises(ValueError, match="binary pixels"):
        ip.InformationPursuit(ip.Patches(2, levels=4), ip.VAEFlow("paper")).fit(grey, Y)
    with pytest.raises(ValueError, match="pixels of images"):
        ip.InformationPursuit(ip.Columns(), ip.VAEFlow("paper")).fit(X[:, 0], Y)
    (tmp_path / "file").touch()
    with pytest.raises(ValueError, match="Cannot keep checkpoints"):
        fit(ip.VAEFlow("paper", checkpoint=tmp_path / "file"))


@pytest.mark.cuda
@pytest.mark.parametrize("mode", MODES)
def test_cuda_agrees_with_the_cpu(saved, mode):
    cpu, cuda = (fit(ip.VAEFlow.load(saved, inference=mode), device=d) for d in ("cpu", "cuda"))
    pairs = list(zip(cpu.pursue(X_TEST), cuda.pursue(X_TEST)))
    # Rounding can settle a near tie differently, and the traces part from there.
    alike = [(a, b) for a, b in pairs if np.array_equal(a.queries, b.queries)]
    assert len(alike) >= 0.7 * len(pairs)
    for a, b in alike:
        np.testing.assert_allclose(a.posteriors, b.posteriors, atol=0.02)
        np.testing.assert_allclose(a.information, b.information, atol=0.02)
    assert np.array_equal(cpu.predict_full(X_TEST), cuda.predict_full(X_TEST))
    assert contents(cuda.pursue(X_TEST[:1])) == contents([pairs[0][1]])
