splits: 1
