splits: 1
rows: 200
