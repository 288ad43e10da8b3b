data: mnist-sample
query_settings: {size: 28, n: 6}
n_train: 80
n_test: 20
n_traces: 1
coarse: {low: ["0", "1", "2", "3", "4"], high: ["5", "6", "7", "8", "9"]}
