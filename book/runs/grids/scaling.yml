# For true timings, use an idle machine and --workers 1.
notebook: book/runs/scaling.ipynb
records: book/records/scaling
runs:
  - {name: small-table, kind: table, examples: 1000, factor: 1, cv: null}
  - {name: table, kind: table, examples: 1200, columns: 50}
  - {name: pictures, kind: pictures, examples: 400}
