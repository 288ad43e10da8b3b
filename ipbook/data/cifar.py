from ipbook.data.benchmarks import load_cifar10, load_cifar100_images  # noqa: F401
