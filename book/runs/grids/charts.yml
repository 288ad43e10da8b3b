# Eight tables with the label under "target", and scikit-learn's digits. Small ones get more splits.
notebook: book/runs/charts.ipynb
records: book/records/charts
runs:
  - {name: heart, data: $IPBOOK_DATA/tables/heart.csv.gz, splits: 10}
  - {name: spam, data: $IPBOOK_DATA/tables/spam.csv.gz, splits: 5}
  - {name: thyroid, data: $IPBOOK_DATA/tables/thyroid.csv.gz}
  - {name: adult, data: $IPBOOK_DATA/tables/adult.csv.gz}
  - {name: physionet, data: $IPBOOK_DATA/tables/physionet.csv.gz}
  - {name: letter, data: $IPBOOK_DATA/tables/letter.csv.gz}
  - {name: california, data: $IPBOOK_DATA/tables/california.csv.gz, quantiles: 4}
  - {name: symptoms, data: $IPBOOK_DATA/tables/symptoms.csv.gz}
  - {name: digits, splits: 5}
