"""The small tasks behind the files that each release stored. They must never change."""

import numpy as np
import pandas as pd
import torch

from ipbook.training import seeded, train


def table():
    """120 rows whose label is mostly told by a number and a word."""
    i = np.arange(120)
    X = pd.DataFrame({"dose": i * 37 % 101 / 10, "site": np.array(["é", "b", "c"])[i % 3]})
    y = np.where((X.dose > 6) != (i % 17 == 0), "high", np.where(X.site == "b", "b", "low"))
    return X, y


def pictures():
    """90 pictures of one of three bars, each with one pixel flipped."""
    y = np.arange(90) % 3
    X = np.zeros((90, 6, 6), dtype=bool)
    X[np.arange(90), 2 * y] = True
    X.reshape(90, -1)[np.arange(90), np.arange(90) * 7 % 36] ^= True
    return X, y


def fit_line(checkpoint, stop_after=None):
    """Fit a line for four epochs, or until interrupted. Return its weights and the history."""
    x = torch.linspace(-1, 1, 20)[:, None]
    with seeded(0):
        model = torch.nn.Linear(1, 1)

    def monitor(epoch):
        if stop_after is not None and epoch > stop_after:
            raise KeyboardInterrupt
        return {}

    history = train(
        model,
        lambda x, y: (model(x) - y).square().mean(),
        (x, 3 * x + 1),
        torch.optim.Adam(model.parameters(), 0.1),
        epochs=4,
        batch_size=10,
        checkpoint=checkpoint,
        monitor=monitor,
    )
    return [model.weight.item(), model.bias.item()], history
