# Two tables from the UCI repository, with the prices that Turney (1995) added to them there, in
# Canadian dollars. His "first test of its group" is a fee. FTI is worked out from two other
# columns and has no price, so it is left out. The other columns cost 1.
notebook: book/runs/prices.ipynb
records: book/records/prices
runs:
  - name: heart
    data: $IPBOOK_DATA/tables/heart.csv.gz
    repeats: 5
    costs:
      {chol: 5.17, fbs: 3.1, restecg: 15.5, ca: 100.9, thalach: 1, thal: 1, exang: 1, oldpeak: 1, slope: 1}
    fees:
      blood: [2.1, [chol, fbs]]
      thallium: [101.9, [thalach, thal]]
      treadmill: [86.3, [exang, oldpeak, slope]]
  - name: thyroid
    data: $IPBOOK_DATA/tables/thyroid.csv.gz
    folds: 2
    drop: [FTI]
    costs: {TSH: 20.68, T3: 9.31, TT4: 12.41, T4U: 9.31}
    fees:
      blood: [2.1, [TSH, T3, TT4, T4U]]
