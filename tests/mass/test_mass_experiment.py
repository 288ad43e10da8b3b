import json
from pathlib import Path
from types import ModuleType

import numpy as np
import pytest
import torch

from ipbook.batch.grid import read_grid
from ipbook.data.benchmarks import load_cifar10
from ipbook.mass import ResNet20

ROOT = Path(__file__).parents[2]


def definitions(notebook):
    """The classes and functions of a run notebook, without the run."""
    module = ModuleType(__name__)
    for cell in json.loads(notebook.read_text("utf-8"))["cells"]:
        if "definitions" in cell["metadata"].get("tags", []):
            exec("".join(cell["source"]), vars(module))
    return module


experiment = definitions(ROOT / "book/runs/mass.ipynb")
Settings = experiment.Settings


@pytest.mark.data
def test_the_real_images_have_the_published_statistics():
    data = load_cifar10(at_least=1)
    assert np.bincount(data.y_test).tolist() == [1000] * 10
    assert data.y_train[:5].tolist() == [6, 9, 9, 4, 1]
    means = data.x_train[::10].mean((0, 1, 2)) / 255
    assert means == pytest.approx([0.4914, 0.4822, 0.4465], abs=0.01)


def test_splits_are_balanced_disjoint_and_standardised_by_the_training_images():
    common = {"network": "small-mlp", "method": "softmax", "dataset": "mnist-sample"}
    splits = experiment.load_splits(Settings(**common, size=200, held_out=100))
    assert splits.y_train.bincount().tolist() == [20] * 10
    assert splits.y_held_out.bincount().tolist() == [10] * 10
    assert torch.cdist(splits.x_train.flatten(1), splits.x_held_out.flatten(1)).min() > 1
    assert splits.x_train.std().item() == pytest.approx(1, abs=1e-3)
    assert splits.x_outside.mean() > 1
    with pytest.raises(ValueError, match="size can be at most 3,600"):
        experiment.load_splits(Settings(**common, size=4000))


def test_resnet20_has_the_published_size():
    assert sum(weight.numel() for weight in ResNet20(10).parameters()) == 269_722


def test_the_published_schedule_drops_after_epochs_100_and_150():
    settings = Settings(network="resnet20", method="mass", schedule="published")
    _, batch_size, epochs, schedule = experiment.recipe(experiment.build(settings), settings)
    assert (batch_size, epochs) == (128, 70_000 // 20)
    factors = [schedule(epoch / epochs) for epoch in (99, 100, 149, 150)]
    assert factors == pytest.approx([1, 0.1, 0.1, 0.01])


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=pytest.mark.cuda)])
@pytest.mark.parametrize("network", ["resnet20", "small-mlp"])
@pytest.mark.parametrize(("method", "beta"), [("softmax", 0), ("vib", 1e-3), ("mass", 1e-3)])
def test_every_published_configuration_takes_a_step(network, method, beta, device):
    options = {"schedule": "published", "epochs": 1, "subsample": 1, "device": device}
    settings = Settings(network=network, method=method, beta=beta, **options)
    x, y, model = torch.randn(4, 3, 32, 32), torch.arange(4), experiment.build(settings)
    before = [weight.clone() for weight in model.parameters()]
    experiment.fit(model, experiment.Splits(x, y, x, y, x, y, x), settings)
    assert not torch.equal(before[0], next(model.parameters()))
    assert not torch.equal(before[-1], list(model.parameters())[-1])


def test_the_full_grid_covers_the_published_tables(monkeypatch):
    monkeypatch.chdir(ROOT)
    jobs, _ = read_grid(Path("book/runs/grids/mass-full.yml"))
    runs = [Settings.check(job.defaults | job.parameters) for job in jobs]
    assert len({(run.method, run.beta) for run in runs}) == 9
    assert {run.size for run in runs} == {2500, 10_000, 40_000}
    assert len(runs) == 9 * 3 * 4
