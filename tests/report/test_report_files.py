"""Saving and loading reports."""

import datetime as dt
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import ipbook as ip
from ipbook.report import storage


@pytest.mark.parametrize(
    "labels",
    [
        [1, 2, 3, 4],
        ["é", "=1+1", "NA", "<b>"],
        [(1, "a"), (1, "b"), 2.5, "text"],
        [dt.date(2000, 1, day) for day in range(1, 5)],
        [pd.Interval(low, low + 1) for low in range(4)],
    ],
)
def test_a_report_loads_back_equal(ladder, counting, labels, tmp_path):
    y = [labels["ABCD".index(label)] for label in ladder[1]]
    report = ip.measure(ladder[0], y, model=counting)
    report.save(tmp_path / "report")
    loaded = ip.load_report(tmp_path / "report")
    assert loaded == report
    assert loaded.point.accuracy == 1
    assert set(loaded.classes) == set(labels)
    assert loaded.complexity() == report.complexity()
    pd.testing.assert_frame_equal(loaded.per_example, report.per_example)
    assert loaded._repr_html_() == report._repr_html_()


def test_equality_follows_the_seed(ladder, counting):
    first, again, other = (ip.measure(*ladder, model=counting, seed=seed) for seed in (0, 0, 1))
    assert first == again != other


def test_a_version_1_file_opens():
    report = ip.load_report(Path(__file__).parent / "report-v1.npz")
    assert report.complexity(1.0).value == pytest.approx(1.75)
    assert report.explain(1).answer.tolist() == ["no", "no", "yes"]


def test_damaged_and_newer_files_are_named(report, tmp_path, monkeypatch):
    path = tmp_path / "report.npz"
    with monkeypatch.context() as patch:
        patch.setattr(storage, "VERSION", 99)
        report.save(path)
    with pytest.raises(ValueError, match="Upgrade"):
        ip.load_report(path)
    path.write_bytes(path.read_bytes()[:500])
    with pytest.raises(ValueError, match="damaged"):
        ip.load_report(path)


def test_a_file_that_lacks_a_part_is_named(report, tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    report.save("~/report.npz")
    assert ip.load_report("~/report.npz") == report
    with np.load(tmp_path / "report.npz") as arrays:
        np.savez(tmp_path / "part.npz", **{k: v for k, v in arrays.items() if k != "spent"})
    with pytest.raises(ValueError, match="damaged"):
        ip.load_report(tmp_path / "part.npz")


def test_damage_to_any_byte_is_named_or_harmless(report, tmp_path):
    report.save(path := tmp_path / "report.npz")
    content, refused = path.read_bytes(), 0
    for place in np.random.default_rng(0).integers(len(content), size=80):
        path.write_bytes(content[:place] + bytes([content[place] ^ 255]) + content[place + 1 :])
        try:
            assert ip.load_report(path) == report
        except ValueError as error:
            refused += "damaged" in str(error)
    assert refused > 50


@pytest.mark.parametrize("version", ["1", None, 1.5, True])
def test_a_version_of_the_wrong_type_is_named(report, version, tmp_path, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(storage, "VERSION", version)
        report.save(tmp_path / "report.npz")
    with pytest.raises(ValueError, match="damaged"):
        ip.load_report(tmp_path / "report.npz")


def test_a_version_2_file_keeps_its_figures():
    report = ip.load_report(Path(__file__).parent / "report-v2.npz")
    assert report.complexity() == pytest.approx((1.9212, 1.7617, 1.9628), abs=1e-4)
    assert report.best_accuracy == pytest.approx(0.9167, abs=1e-4)
    assert report.recommend().threshold == 0.3 and len(report.baselines) == 4
