# SmallMLP on 2,500 CIFAR-10 images, trained until cross-entropy is far overconfident.
notebook: book/runs/mass.ipynb
records: book/records/mass-small-mlp-long
parameters: {network: small-mlp, size: 2500, epochs: 50}
grid: {seed: [0, 1, 2]}
runs:
  - {method: softmax}
  - {method: vib, beta: 1.0e-3}
  - {method: mass, beta: 0.0}
  - {method: mass, beta: 1.0e-3}
  - {method: mass, beta: 1.0e-2}
