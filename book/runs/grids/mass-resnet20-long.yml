# ResNet20 on 2,500 CIFAR-10 images at half size, trained until cross-entropy is far overconfident.
notebook: book/runs/mass.ipynb
records: book/records/mass-resnet20-long
parameters:
  network: resnet20
  dataset: cifar10-half
  size: 2500
  epochs: 14
  held_out: 1000
  subsample: 2
grid: {seed: [0, 1, 2]}
runs:
  - {method: softmax}
  - {method: vib, beta: 1.0e-4}
  - {method: mass, beta: 0.0}
  - {method: mass, beta: 1.0e-4}
