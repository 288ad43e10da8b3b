# Two more tables for budgets.yml's study, with one seed each.
notebook: book/runs/budgets.ipynb
records: book/records/budgets
grid: {seed: [0]}
runs:
  - {name: california, data: $IPBOOK_DATA/tables/california.csv.gz, quantiles: 4}
  - {name: symptoms, data: $IPBOOK_DATA/tables/symptoms.csv.gz}
