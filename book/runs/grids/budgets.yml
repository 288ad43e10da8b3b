# Real tables under the default settings, with the label under "target".
notebook: book/runs/budgets.ipynb
records: book/records/budgets
grid: {seed: [0, 1, 2]}
runs:
  - {name: adult, data: $IPBOOK_DATA/tables/adult.csv.gz}
  - {name: california, data: $IPBOOK_DATA/tables/california.csv.gz, quantiles: 4}
  - {name: spam-published, data: $IPBOOK_DATA/tables/spam.csv.gz, split: fifth}
  - {name: heart, data: $IPBOOK_DATA/tables/heart.csv.gz, split: folds}
  - {name: spam, data: $IPBOOK_DATA/tables/spam.csv.gz}
  - {name: physionet, data: $IPBOOK_DATA/tables/physionet.csv.gz}
  - {name: thyroid, data: $IPBOOK_DATA/tables/thyroid.csv.gz}
  - {name: letter, data: $IPBOOK_DATA/tables/letter.csv.gz}
