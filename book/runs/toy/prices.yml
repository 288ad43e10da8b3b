folds: 2
costs: {"petal width (cm)": 5}
