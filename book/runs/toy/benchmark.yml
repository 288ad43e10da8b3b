data: mnist-sample
others: []
n_train: 200
n_test: 10
few: 2
sample: false
vae: tiny
vae_settings: {budget: 500, pool: 200}
checkpoint: null
items: 4
max_queries: 2
repeats: 2
