# The slowest table of budgets.yml's study, with one seed.
notebook: book/runs/budgets.ipynb
records: book/records/budgets
grid: {seed: [0]}
runs:
  - {name: symptoms, data: $IPBOOK_DATA/tables/symptoms.csv.gz}
