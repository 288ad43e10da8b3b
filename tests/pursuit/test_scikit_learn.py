"""`InformationPursuit` among scikit-learn's tools."""

import numpy as np
import pytest
from sklearn.datasets import load_iris
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import check_estimator

import ipbook as ip
from ipbook.models.naive_bayes import NaiveBayes

WORDING = "It raises ValueError as required, but in its own words."
CANNOT_APPLY = {
    "check_n_features_in_after_fitting": WORDING,
    "check_estimators_empty_data_messages": WORDING,
    "check_fit2d_predict1d": WORDING,
    "check_requires_y_none": WORDING,
    "check_complex_data": "Any value that is not a real number is a category.",
    "check_supervised_y_2d": "A column of labels is accepted without a warning.",
    "check_classifier_data_not_an_array": "Inputs need not be arrays, so they must have a length.",
}


@pytest.mark.filterwarnings("ignore")
def test_the_estimator_checks():
    results = check_estimator(ip.InformationPursuit(model=NaiveBayes()), on_fail=None)
    assert {r["check_name"] for r in results if r["status"] == "failed"} <= set(CANNOT_APPLY)
    assert sum(r["status"] == "passed" for r in results) > 40


def test_pipelines_searches_and_scores():
    X, y = load_iris(return_X_y=True)
    pipeline = make_pipeline(StandardScaler(), ip.InformationPursuit(model=NaiveBayes()))
    assert cross_val_score(pipeline, X, y, cv=2, scoring="roc_auc_ovr").min() > 0.95
    grid = {"informationpursuit__stop": [ip.Budget(0), ip.Budget(2)]}
    search = GridSearchCV(pipeline, grid, cv=2).fit(X, y)
    assert list(search.best_params_.values()) == [ip.Budget(2)]
    assert np.array_equal(search.predict_proba(X).argmax(axis=1), search.predict(X))
