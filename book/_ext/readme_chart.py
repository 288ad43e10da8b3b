"""Draw the README's flow chart: breast tumours, with illustrative prices."""

from pathlib import Path

from sklearn.datasets import load_breast_cancer

import ipbook as ip

X, y = load_breast_cancer(return_X_y=True, as_frame=True)
prices = ip.Columns(costs={"mean radius": 0}, fees={"full analysis": (20, list(X)[1:])})
pursuit = ip.InformationPursuit(prices).fit(X, y.map({0: "malignant", 1: "benign"}))
pursuit.flowchart(max_questions=3).save(Path(__file__).parents[1] / "_static/chart.svg")
