# Simulated patients with 90 diseases, from SymCat's frequencies, as used by Chen and others (2022).
notebook: book/runs/interview.ipynb
records: book/records/interview
runs:
  - {name: symptoms, data: $IPBOOK_DATA/tables/symptoms.csv.gz}
