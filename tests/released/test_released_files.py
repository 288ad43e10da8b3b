"""Files that a release stored open whole, with the figures that the release itself gave."""

import json
import shutil
from pathlib import Path

import pytest
import tasks

import ipbook as ip
from ipbook.batch import load_record

STORED = Path(__file__).with_name("5750fac")
FIGURES = json.loads((STORED / "figures.json").read_text("utf-8"))


@pytest.mark.parametrize("name", ["table", "pictures"])
def test_a_report_keeps_its_figures(name, tmp_path):
    report, then = ip.load_report(STORED / f"{name}.npz"), FIGURES[name]
    report.save(tmp_path / "again.npz")
    for each in (report, ip.load_report(tmp_path / "again.npz")):
        assert each.complexity(count="queries") == pytest.approx(then["complexity"])
        assert each.complexity(count="cost") == pytest.approx(then["cost"])
        assert each.complexity(0.9) == pytest.approx(then["relative"])
        assert each.complexity(accuracy=0.8, rule="confidence") == pytest.approx(then["absolute"])
        assert each.full_accuracy == then["full_accuracy"]
        assert each.point[list(then["point"])].to_dict() == pytest.approx(then["point"])
        assert each.explain(0).answer.tolist() == then["answers"]
        assert name in each._repr_html_()


def test_a_record_opens():
    record = load_record(STORED / "record.json")
    assert record.results == {"questions": 4.125, "names": ["é", None]}
    assert record.parameters == {"seed": 0, "voters": 5}


def test_an_interrupted_training_resumes(tmp_path):
    checkpoint = shutil.copy(STORED / "checkpoint.safetensors", tmp_path)
    weights, history = tasks.fit_line(checkpoint)
    assert weights == pytest.approx(FIGURES["checkpoint"]["weights"], abs=1e-5)
    assert [row["epoch"] for row in history] == [1, 2, 3, 4]


def test_a_vae_predicts_as_it_did():
    X, y = tasks.pictures()
    model = ip.VAEFlow.load(STORED / "vae.safetensors")
    pursuit = ip.InformationPursuit(ip.Patches(2), model).fit(X, y)
    accuracy = (pursuit.predict_full(X) == y).mean()
    assert accuracy == pytest.approx(FIGURES["vae"]["accuracy"], abs=0.03)
