"""Train each network briefly on one device, and print its seconds and its accuracy on digits.

Usage: python tests/training/time_networks.py DEVICE. `make gpu` runs it with `cuda`.
"""

import sys
import time

import numpy as np
import torch

import ipbook as ip
from ipbook.devices import resolve_device
from ipbook.mass import MASS, VIB, SoftmaxCE
from ipbook.mass.networks import ResNet20, SmallMLP
from ipbook.training import seeded


def pursuit_accuracy(model, queries, digits, device):
    pursuit = ip.InformationPursuit(queries, model, ip.Budget(16), device=device)
    pursuit.fit(digits.x_train, digits.y_train)
    return np.mean(pursuit.predict(digits.x_test[::25]) == digits.y_test[::25])


def classifier_accuracy(classifier, digits, device):
    def padded(pictures):
        """To the size and the three channels of CIFAR-10."""
        return torch.nn.functional.pad(torch.tensor(pictures).float(), [2] * 4)[:, None].repeat(
            1, 3, 1, 1
        )

    classifier.fit(padded(digits.x_train[::4]), digits.y_train[::4], epochs=3, device=device)
    return np.mean(classifier.predict(padded(digits.x_test[::5])).numpy() == digits.y_test[::5])


def main(device):
    try:
        resolve_device(device)
    except ValueError as error:
        sys.exit(f"This needs a working GPU. {error}")
    digits = ip.load_dataset("mnist-sample")
    with seeded(0):
        trials = {
            "VAE and flow": (pursuit_accuracy, ip.VAEFlow("tiny"), ip.Patches(3)),
            "Masked network": (pursuit_accuracy, ip.MaskedNetwork(steps=300), ip.Patches(1)),
            "ResNet20, cross-entropy": (classifier_accuracy, SoftmaxCE(ResNet20(10), 10)),
            "MLP, MASS": (classifier_accuracy, MASS(SmallMLP(15), 10, 15)),
            "MLP, VIB": (classifier_accuracy, VIB(SmallMLP(VIB.outputs(15)), 10, 15)),
        }
    for name, (trial, *arguments) in trials.items():
        start = time.monotonic()
        accuracy = trial(*arguments, digits, device)
        print(f"{name:24} {time.monotonic() - start:6.1f} s  {accuracy:.0%} right", flush=True)
        if accuracy < 0.4:
            sys.exit(f"{name} did not learn: a guess is right one time in ten.")


if __name__ == "__main__":
    main(sys.argv[1])
