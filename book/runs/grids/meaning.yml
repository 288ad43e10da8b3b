# Two text tasks, as CSV files with the columns text and target, and part of CIFAR-10.
# Banking77's file has a column split, which marks its published test set.
notebook: book/runs/meaning.ipynb
records: book/records/meaning
runs:
  - name: banking77-words
    data: $IPBOOK_DATA/text/banking77.csv.gz
    target: target
    queries: words
    n_traces: 6
  - name: banking77-similarity
    data: $IPBOOK_DATA/text/banking77.csv.gz
    target: target
    n_traces: 6
  - {name: ag-news-0, data: $IPBOOK_DATA/text/ag-news.csv.gz, target: target, queries: words, seed: 0}
  - {name: ag-news-1, data: $IPBOOK_DATA/text/ag-news.csv.gz, target: target, queries: words, seed: 1}
  - name: cifar10
    query_settings: {size: 112}
    n_train: 2000
    n_test: 1000
    n_seeds: 2
    n_traces: 1
    coarse:
      animal: [bird, cat, deer, dog, frog, horse]
      vehicle: [airplane, automobile, ship, truck]
