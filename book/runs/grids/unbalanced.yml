# Two tables with unequal classes, 12,000 rows of each, with the label under "target".
notebook: book/runs/measure.ipynb
records: book/records/unbalanced
parameters: {target: target, n_train: 12000}
runs:
  - {name: adult, data: $IPBOOK_DATA/tables/adult.csv.gz}
  - {name: physionet, data: $IPBOOK_DATA/tables/physionet.csv.gz}
