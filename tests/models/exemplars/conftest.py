import numpy as np
import pytest

import ipbook as ip


@pytest.fixture(scope="session")
def digits():
    return ip.load_dataset("mnist-sample")


@pytest.fixture(scope="session")
def fitted(digits):
    rows = np.random.default_rng(0).permutation(len(digits.y_train))[:600]
    pursuit = ip.InformationPursuit(ip.Patches(3), ip.Exemplars(copies=6), max_queries=16)
    return pursuit.fit(digits.x_train[rows], digits.y_train[rows])


@pytest.fixture(scope="session")
def unpacked():
    """A bank in plain arrays: -ln p for each value of each atom × exemplars, and their values."""

    def unpack(bank):
        words = bank.levels.reshape(len(bank.levels), -1, 1, 32)
        levels = (words >> 4 * np.arange(4)[:, None] & 15).reshape(len(words), -1)[:, : len(bank)]
        terms = np.take_along_axis(bank.tables, levels[bank.planes], axis=1)
        nats = np.vstack([terms, 0 * terms[0]])[bank.terms].sum(axis=1) / 16
        flat = np.unpackbits(bank.packed.view(np.uint8), 1, bitorder="little")
        values = flat.reshape(len(flat), -1, bank.bits) @ 2 ** np.arange(bank.bits)
        return nats, values[:, : bank.layout.n_atoms]

    return unpack
